"""`check` and `duplicates`: what is wrong with a data set."""
