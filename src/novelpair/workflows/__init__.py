"""What users call, from a data set to a result: embed, train, evaluate and compare."""
