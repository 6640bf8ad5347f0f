"""What the user brings: labels, images and splits."""
