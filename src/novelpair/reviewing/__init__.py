"""Label quality: likely mistakes, and rating by people."""
