"""MultiVLAD's 14 tiles, and where in an image a query matched."""

import numpy as np

CUTS = (1 / 3, 1 / 2, 2 / 3)  # Part both sides into the 16 regions that every tile is a union of.
# Left, top, right, bottom, from 0 to 1: the whole image, then 2x2, then 3x3, row by row.
BOXES = np.array([np.array([x, y, x + 1, y + 1]) / n for n in (1, 2, 3) for y in range(n) for x in range(n)])


def regions_of(positions: np.ndarray) -> np.ndarray:
    across, down = np.searchsorted(CUTS, positions.T)
    return down * (len(CUTS) + 1) + across


def _members() -> np.ndarray:
    edges = np.array([0, *CUTS, 1])
    x, y = (middle.ravel() for middle in np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * 2))
    left, top, right, bottom = BOXES.T[..., None]
    return (left < x) & (x < right) & (top < y) & (y < bottom)


MEMBERS = _members()  # Tiles x regions.
WHOLE = np.ones((1, 1), np.bool_)  # The same without tiles.
