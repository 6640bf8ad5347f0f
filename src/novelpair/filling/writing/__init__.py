"""`fill`: from a table with blanks to the same table with its sure cells and people's answers in it."""
