"""From labelled products to a fitted model: folds, out-of-fold examples, the ranker's fit and the forecast."""
