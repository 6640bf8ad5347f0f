"""Scoring a photo against pairs, in NumPy: the scoring loop, its calibration, and unfamiliar photos."""
