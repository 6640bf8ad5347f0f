"""Files: images, table formats, atomic writes and versioned records. Nothing here knows about labels."""
