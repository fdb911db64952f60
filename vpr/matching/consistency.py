"""Whether the matches that fit a motion speak for the whole view, or only for one thing in it."""

import math
from typing import NamedTuple

import numpy as np

from vpr.features.jit import float_kernel
from vpr.matching.bundle import PARTNER, POINT, RATIO
from vpr.matching.constraint import Finding
from vpr.matching.descriptors import DISTINCT, GUIDED, Matches
from vpr.matching.features import Features
from vpr.matching.matrices import positive_inverse, product

_TILES = 8
_PER_TILE = 4  # A tile with this many keypoints is textured all over.
_FAINTER = (
    7  # Thirds of an octave below the matches' usual strength, where a keypoint need not be found again.
)
_NEAREST, _FURTHEST = 0.008, 0.08  # Of the diagonal: two matches this far apart can bear each other out.
_FEWEST = 6
_SPREAD = 0.55
_STILL, _FEWEST_STILL, _OWN_BODY = 1.5, 12, 0.7  # Pixels; matches; the share of the view.

_EXPLAINED, _UNEXPLAINED = 0.55, 0.4  # Of the coherent matches: over it a motion holds, under it none does.
_MANY = 45  # It takes this many matches to contradict anything.
_ONE_PART, _SPARSE = 0.25, 0.3
_DENSE = 0.4  # Where this share of the keypoints match, light and viewpoint cannot be why the rest do not ...
_LENIENCY = 0.6  # ... and where fewer do, down to this part of the usual coverage will do.


class Consistency(NamedTuple):
    coherent: int  # Matches that move as their neighbours do, which chance ones seldom do ...
    explained: int  # ... and those of them that fit the motion.
    matched: float  # Of the textured view that the two share, the part that holds coherent matches ...
    covered: float  # ... and the part that holds explained ones.
    density: float  # The share of the keypoints that are matched in that part.


def judge(
    query: Features, place: Features, pairs: np.ndarray, fits: np.ndarray, least: float, agreement: float
) -> Finding:
    """To be confirmed, `least` of the pairs that fit must be coherent, and cover the share `agreement`."""
    counted = fits | (pairs[:, RATIO] < GUIDED)  # A guided match is coherent whether or not it is right.
    pairs, fits = pairs[counted], fits[counted]
    found = _consistency(query, place, pairs[:, POINT].astype(int), pairs[:, PARTNER].astype(int), fits)
    distinct = fits[pairs[:, RATIO] < DISTINCT]
    if (
        min(found.coherent, len(distinct)) >= _MANY
        and max(found.explained / found.coherent, distinct.mean()) < _UNEXPLAINED
    ):
        return Finding.CONTRADICTED
    needed = agreement * min(max(found.density / _DENSE, _LENIENCY), 1)
    if found.explained >= _MANY and found.matched < min(_ONE_PART, needed) and found.density > _SPARSE:
        return Finding.CONTRADICTED
    holds = found.explained >= max(least, _EXPLAINED * found.coherent) and found.covered >= needed
    return Finding.CONFIRMED if holds else Finding.UNKNOWN


def _consistency(
    query: Features, place: Features, ours: np.ndarray, theirs: np.ndarray, fits: np.ndarray
) -> Consistency:
    """A part disagrees only if both images are textured there, so the kinder of the two sides counts."""
    first, second = query.spots.take(ours, axis=1), place.spots.take(theirs, axis=1)
    alike = coherent(first, second, turn_and_zoom(first, second, fits))
    explained = alike & fits
    counts = int(np.count_nonzero(alike)), int(np.count_nonzero(explained))
    if counts[1] < _FEWEST:
        return Consistency(*counts, 0.0, 0.0, 0.0)
    sides = (
        _coverage(query.spots, ours.max(), first, second, alike, explained, *query.extent, *place.extent),
        _coverage(place.spots, theirs.max(), second, first, alike, explained, *place.extent, *query.extent),
    )
    return Consistency(*counts, *map(max, *sides))


def without_own_body(query: Features, place: Features, matches: Matches) -> Matches:
    """A bonnet, or dirt on the lens, matches in the very same spot while the rest of the view does not."""
    still, share = _still(
        query.spots,
        place.spots,
        matches.ours,
        matches.theirs,
        _STILL / math.hypot(*query.size),
        *query.extent,
    )
    return matches.only(~still) if share < _OWN_BODY else matches


@float_kernel
def _tile(x: float, y: float, width: float, height: float) -> int:
    return min(int(x * _TILES / width), _TILES - 1) + _TILES * min(int(y * _TILES / height), _TILES - 1)


@float_kernel
def _still(
    first: np.ndarray,
    second: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    reach: float,
    width: float,
    height: float,
) -> tuple[np.ndarray, float]:
    """Which matches have not moved, and their share of the textured tiles; 1 if too few to matter."""
    still, count = np.zeros(len(ours), np.bool_), 0
    keypoints, held = np.zeros(_TILES**2, np.int64), np.zeros(_TILES**2, np.bool_)
    for i in range(len(ours)):
        x, y = first[0, ours[i]], first[1, ours[i]]
        if (x - second[0, theirs[i]]) ** 2 + (y - second[1, theirs[i]]) ** 2 < reach**2:
            still[i] = held[_tile(x, y, width, height)] = True
            count += 1
    if count < _FEWEST_STILL:
        return still, 1.0
    for i in range(ours.max()):  # Only the strongest may have been tried.
        keypoints[_tile(first[0, i], first[1, i], width, height)] += 1
    for i in range(len(ours)):  # With the less exact matches among them.
        x, y = first[0, ours[i]], first[1, ours[i]]
        moved = (x - second[0, theirs[i]]) ** 2 + (y - second[1, theirs[i]]) ** 2
        still[i] = held[_tile(x, y, width, height)] and moved < (4 * reach) ** 2
    return still, _share(keypoints, held)


@float_kernel
def _share(keypoints: np.ndarray, chosen: np.ndarray) -> float:
    part = whole = 0
    for tile in range(len(keypoints)):
        whole += min(keypoints[tile], _PER_TILE)
        part += min(keypoints[tile], _PER_TILE) * chosen[tile]
    return part / whole if whole else 1.0


@float_kernel
def affine(first: np.ndarray, second: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The 2x3 map from the first spots to the second."""
    squares, products = np.eye(3) * 1e-9, np.zeros((2, 3))
    for i in range(len(chosen)):
        spot = first[0, i], first[1, i], np.float32(1)
        for k in range(3 * chosen[i]):
            products[0, k] += second[0, i] * spot[k]
            products[1, k] += second[1, i] * spot[k]
            for j in range(3):
                squares[j, k] += spot[j] * spot[k]
    return product(products, positive_inverse(squares))


@float_kernel
def turn_and_zoom(first: np.ndarray, second: np.ndarray, chosen: np.ndarray) -> complex:
    """The factor between the offsets of neighbouring matches, which other motions hardly upset."""
    cos = sin = np.float32(0)
    squares = np.float32(1e-9)
    for i in range(np.uintp(len(chosen))):
        for j in range(np.uintp(len(chosen)) if chosen[i] else np.uintp(0)):
            x, y = first[0, j] - first[0, i], first[1, j] - first[1, i]
            u, v = second[0, j] - second[0, i], second[1, j] - second[1, i]
            apart = x * x + y * y
            close = np.float32(
                chosen[j] & (apart < np.float32(_FURTHEST**2)) & (u * u + v * v < np.float32(9) * apart)
            )
            cos, sin, squares = (
                cos + close * (x * u + y * v),
                sin + close * (x * v - y * u),
                squares + close * apart,
            )
    return complex(cos / squares, sin / squares)


@float_kernel
def coherent(first: np.ndarray, second: np.ndarray, factor: complex) -> np.ndarray:
    """Which matches have two neighbours that move as they do, under about this turn and zoom."""
    count, cos, sin = np.uintp(first.shape[1]), np.float32(factor.real), np.float32(factor.imag)
    found, slack = np.empty(count, np.bool_), (cos * cos + sin * sin) * np.float32(0.25)
    for i in range(count):
        alike = np.int32(0)
        for j in range(count):
            x, y = first[0, j] - first[0, i], first[1, j] - first[1, i]
            u, v = (
                second[0, j] - second[0, i] - cos * x + sin * y,
                second[1, j] - second[1, i] - sin * x - cos * y,
            )
            apart = x * x + y * y
            close = (apart > np.float32(_NEAREST**2)) & (apart < np.float32(_FURTHEST**2))
            alike = np.int32(alike + (close & (u * u + v * v < slack * apart)))
        found[i] = alike >= 2
    return found


@float_kernel
def _coverage(
    spots: np.ndarray,
    tried: int,
    first: np.ndarray,
    second: np.ndarray,
    coherent: np.ndarray,
    explained: np.ndarray,
    width: float,
    height: float,
    other_width: float,
    other_height: float,
) -> tuple[float, float, float]:
    matched, covered = np.zeros(_TILES**2, np.bool_), np.zeros(_TILES**2, np.bool_)
    strength, count = 0.0, 0
    for i in range(len(coherent)):
        tile = _tile(first[0, i], first[1, i], width, height)
        matched[tile] |= coherent[i]
        covered[tile] |= explained[i]
        strength, count = strength + first[2, i] * explained[i], count + explained[i]
    warp, keypoints, among = affine(first, second, explained), np.zeros(_TILES**2, np.int64), 0
    for i in range(tried + 1):
        x, y = spots[0, i], spots[1, i]
        u, v = warp[0, 0] * x + warp[0, 1] * y + warp[0, 2], warp[1, 0] * x + warp[1, 1] * y + warp[1, 2]
        if min(u, v, other_width - u, other_height - v) > 0.02 and spots[2, i] >= strength / count - _FAINTER:
            tile = _tile(x, y, width, height)
            keypoints[tile] += 1
            among += covered[tile]
    # Few matches cannot fill the tiles, but they can be spread all over.
    blocks, reached = np.zeros(_TILES**2 // 4, np.int64), np.zeros(_TILES**2 // 4, np.bool_)
    for tile in range(_TILES**2):
        block = tile % _TILES // 2 + tile // (2 * _TILES) * (_TILES // 2)
        blocks[block] += keypoints[tile]
        reached[block] |= covered[tile]
    spread = max(_share(keypoints, covered), _SPREAD * _share(blocks, reached))
    return _share(keypoints, matched), spread, count / max(among, count)
