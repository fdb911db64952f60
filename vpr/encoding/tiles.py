"""MultiVLAD's 14 tiles, and where in an image a query matched."""

from functools import cache

import numpy as np

from vpr.encoding.normalise import unit

Box = tuple[float, ...]  # Left, top, right, bottom, from 0 to 1.
_STEPS = 18  # Of the grid that a matched region's edges lie on.
_SMALLEST = 3  # Steps in its shortest side; the tiles cannot resolve less.
CUTS = (1 / 3, 1 / 2, 2 / 3)  # Part both sides into the 16 regions that every tile is a union of.
# The whole image, then 2x2, then 3x3, row by row.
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


def locate(similarities: np.ndarray) -> Box | None:
    """The rectangle whose overlaps with the tiles explain a query's similarities to them.

    For every box on a grid, the similarities are regressed on |box & tile| / sqrt(|box| |tile|). Many
    boxes fit 14 numbers about as well, so they are averaged by likelihood. An empty tile is NaN.
    """
    seen = np.isfinite(similarities)
    found = similarities[seen].astype(np.float64)
    if len(found) < 3 or np.ptp(found) < 1e-6:
        return None
    boxes, overlaps = _candidates()
    overlaps = overlaps[:, seen]
    correlations = unit(overlaps - overlaps.mean(axis=1, keepdims=True)) @ unit(found - found.mean())
    likelihoods = (1 + 1e-9 - np.maximum(correlations, 0) ** 2) ** (1 - len(found) / 2)
    return tuple(np.average(boxes, axis=0, weights=likelihoods).round(4).tolist())


@cache
def _candidates() -> tuple[np.ndarray, np.ndarray]:
    spans = [(a / _STEPS, b / _STEPS) for a in range(_STEPS) for b in range(a + _SMALLEST, _STEPS + 1)]
    boxes = np.array([(left, top, right, bottom) for left, right in spans for top, bottom in spans])
    shared = np.minimum(boxes[:, None, 2:], BOXES[:, 2:]) - np.maximum(boxes[:, None, :2], BOXES[:, :2])
    areas, tile_areas = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes, BOXES))
    return boxes, np.maximum(shared, 0).prod(axis=2) / np.sqrt(np.outer(areas, tile_areas))
