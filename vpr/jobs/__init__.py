"""What each command does, callable from Python.

A job that writes a folder refuses to overwrite the files in `protect`, such as those of its settings.
"""
