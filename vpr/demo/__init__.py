"""A rendered world to drive through."""
