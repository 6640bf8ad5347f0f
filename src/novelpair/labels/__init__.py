"""The names of labels, and their integer codes."""
