"""The review queue: the cells that people are asked about, and the table that they download."""
