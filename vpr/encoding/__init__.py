"""From local features to a vector; training; the model file."""
