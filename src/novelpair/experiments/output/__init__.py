"""Results as LaTeX and as plots."""
