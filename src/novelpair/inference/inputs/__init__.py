"""A model's inputs. Each reads one kind of evidence in a row, and scores the values of the fields."""
