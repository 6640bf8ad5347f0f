"""People's answers: their log, their table, and the rows that they are about."""
