"""Labelled images: reading them from a table, folders or a benchmark, splitting them and auditing them."""
