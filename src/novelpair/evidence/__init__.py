"""The sources of evidence for a cell. Each file both fits and scores one, and `sources.py` lists them."""
