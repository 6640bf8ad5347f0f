"""From vectors and labels to a fitted, calibrated method."""
