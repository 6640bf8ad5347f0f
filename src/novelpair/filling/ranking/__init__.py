"""From what the sources say of a cell to the probability of each candidate."""
