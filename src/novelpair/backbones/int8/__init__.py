"""int8 forms of a backbone, calibrated on real images."""
