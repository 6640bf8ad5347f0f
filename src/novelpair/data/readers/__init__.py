"""One reader for each layout that labels come in."""
