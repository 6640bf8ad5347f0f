"""What is kept of earlier fills: where a table came from, and which cells are guesses."""
