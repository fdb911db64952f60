"""Scoring retrieval and loops."""
