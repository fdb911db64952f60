"""The loops of a finished run against a reference."""
