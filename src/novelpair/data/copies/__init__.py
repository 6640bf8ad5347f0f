"""Finds copies of a photo, exact or near, from the pixels alone."""
