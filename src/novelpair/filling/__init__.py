"""From a product's evidence to a decision on each of its cells."""
