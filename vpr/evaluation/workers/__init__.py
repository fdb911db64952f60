"""Describing many images: on threads or Dask, and through a cache."""
