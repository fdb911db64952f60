"""Recordings, their odometry, loops and GPS, optimised together in memory."""
