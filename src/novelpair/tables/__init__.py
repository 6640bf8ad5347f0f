"""Reading and editing each format of table. Nothing here knows what a label is."""
