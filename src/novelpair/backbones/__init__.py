"""Images to vectors: which backbone, where its weights are, how it is run, and the cache."""
