"""Rows and their labels: the readers of tables, folders and benchmarks, people's answers, and splits."""
