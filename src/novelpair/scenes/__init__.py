"""The AO-CLEVr renderer."""
