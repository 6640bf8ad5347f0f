"""`review`: cells that are probably wrong, and the sheet on which people rate labels."""
