"""Images and words to vectors: backbones, runtimes and the cache."""
