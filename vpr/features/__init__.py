"""From an image to local features."""
