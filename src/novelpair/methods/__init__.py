"""One file for each method, with the layers and losses that they share."""
