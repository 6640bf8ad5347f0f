"""Files: images, downloads, atomic writes and versioned records. Nothing here knows about labels."""
