"""More matches from a few, as at night: a keypoint like many others may be unique where it is expected."""

import cmath
import math

import numpy as np

from vpr.features import steerable
from vpr.features.jit import float_kernel
from vpr.features.keypoints import STEP
from vpr.matching.consistency import affine, coherent, turn_and_zoom
from vpr.matching.descriptors import GUIDED, Matches
from vpr.matching.features import Features

_FEWEST_SEEDS = 6
_RADIUS, _SMOOTHING = 0.03, 0.06  # Of the diagonal: of the search, and of the seeds' flow.
_FURTHEST = 0.75 * steerable.LENGTH  # Of a descriptor from its match.
_RATIO = 0.85
_GAUGED = 16  # The best matches, whose levels give the zoom.


def seeds(query: Features, place: Features, matches: Matches) -> Matches | None:
    """The matches that move as their neighbours do. None if there are no more than chance gives."""
    first, second = query.spots.take(matches.ours, axis=1), place.spots.take(matches.theirs, axis=1)
    turn = -math.tau * matches.roll / steerable.TURNS
    best = matches.only(slice(_GAUGED))
    levels = place.keypoints.levels[best.theirs].astype(int) - query.keypoints.levels[best.ours]
    zoom = STEP ** (levels.sum() / _GAUGED) * math.hypot(*query.size) / math.hypot(*place.size)
    factor = cmath.rect(zoom, turn)
    for _ in range(2):
        if np.count_nonzero(chosen := coherent(first, second, factor)) < _FEWEST_SEEDS:
            return None
        factor = turn_and_zoom(first, second, chosen)
    return matches.only(chosen)


def grown(query: Features, place: Features, matches: Matches) -> Matches:
    """The seeds among the matches, and others that move as those do."""
    if (sure := seeds(query, place, matches)) is None:
        return matches
    first, second = query.spots.take(sure.ours, axis=1), place.spots.take(sure.theirs, axis=1)
    expected = _flow(query.spots, first, second, affine(first, second, np.ones(len(sure.ours), bool)))
    descriptors = steerable.turned(query.keypoints.descriptors, matches.roll)
    nearest, ratios = _nearest_about(descriptors, place.keypoints.descriptors, expected, place.spots)
    ratios = np.where(ratios < _RATIO, GUIDED + ratios, np.inf)
    nearest[sure.ours], ratios[sure.ours] = sure.theirs, sure.ratios
    order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < np.inf)]
    order = order[np.sort(np.unique(nearest[order], return_index=True)[1])]
    return Matches(order, nearest[order], ratios[order], matches.roll)


@float_kernel
def _flow(spots: np.ndarray, first: np.ndarray, second: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Where each spot is expected: by the affine map, and by how the seeds near it depart from that."""
    expected = np.empty((2, spots.shape[1]), np.float32)
    for axis in range(2):
        a, b, c = warp[axis, 0], warp[axis, 1], warp[axis, 2]
        for i in range(spots.shape[1]):
            summed, weights = 0.0, 0.01
            for k in range(np.uintp(first.shape[1])):
                apart = (first[0, k] - spots[0, i]) ** 2 + (first[1, k] - spots[1, i]) ** 2
                weight = 1 / (1 + apart / _SMOOTHING**2) ** 2
                summed += weight * (second[axis, k] - a * first[0, k] - b * first[1, k] - c)
                weights += weight
            expected[axis, i] = a * spots[0, i] + b * spots[1, i] + c + summed / weights
    return expected


@float_kernel
def _nearest_about(
    ours: np.ndarray, theirs: np.ndarray, expected: np.ndarray, spots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nearest, ratios = np.zeros(len(ours), np.int64), np.ones(len(ours), np.float32)
    for i in range(len(ours)):
        best = second = int((_FURTHEST / _RATIO) ** 2)
        for j in range(np.uintp(len(theirs))):
            if (spots[0, j] - expected[0, i]) ** 2 + (spots[1, j] - expected[1, i]) ** 2 < _RADIUS**2:
                squares = np.int32(0)
                for k in range(steerable.DIMENSIONS):
                    apart = np.int32(ours[i, k] - theirs[j, k])
                    squares = np.int32(squares + apart * apart)
                nearest[i] = j if squares < best else nearest[i]
                best, second = min(best, int(squares)), min(second, max(best, int(squares)))
        ratios[i] = math.sqrt(best / max(second, 1))
    return nearest, ratios
