"""`predict`: the decisions for some products, as tags and guesses."""
