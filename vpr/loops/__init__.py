"""Deciding which earlier place, if any, a frame revisits."""
