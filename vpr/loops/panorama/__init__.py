"""A panorama or a very wide lens as a rig of ordinary cameras."""
