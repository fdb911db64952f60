"""The detector on a Unix socket, for programs in other languages."""
