"""A row's titles and descriptions: their tokens, their terms, and the names that stand in them."""
