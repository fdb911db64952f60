"""Hessian keypoints with their descriptors, in under a third of the time of ORB's.

Maps store both, so a change here is a change of format.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from vpr.features import steerable
from vpr.features.jit import float_kernel, inline
from vpr.features.simd import LANES, absolute, load, maximum, minimum, splat, store

LEVELS = 5  # They begin below the full resolution, which finds little that repeats.
STEP = math.sqrt(2)  # The reduction from one level to the next.
COUNT = 900
_CELL = 10
_MARGIN = 9
_FAINTEST = 0.6  # A weaker Hessian, in grey levels, is sensor noise.
_TILES = 4
_CENTRE_SCALES = (STEP ** -np.arange(1.0, LEVELS + 2))[:, None].repeat(2, axis=1)
_BINOMIALS = {n + 1: np.array([math.comb(n, k) / 2**n for k in range(n + 1)], np.float32) for n in (4, 6)}


class Keypoints(NamedTuple):
    pixels: np.ndarray  # x, y, strongest first.
    levels: np.ndarray  # uint8, from 1. Pixel p of level n is at (p + 0.5) * STEP**n - 0.5.
    strengths: np.ndarray  # uint8: thirds of an octave above the faintest, up to 31.
    descriptors: np.ndarray  # int8; see `steerable`.


def find_keypoints(image: np.ndarray) -> Keypoints:
    pyramid, found = [_shrunk(image).astype(np.float32)], []
    for level in range(1, LEVELS + 1):
        side = 7 if level == 1 else 5  # Later levels inherit some of their blur.
        smooth = cv2.sepFilter2D(pyramid[-1], -1, _BINOMIALS[side], _BINOMIALS[side])
        pyramid.append(_shrunk(smooth))
        found.append(_peaks(smooth, level))
    table = np.concatenate(found)
    table = table.take(np.argsort(_weakness(table, *image.shape))[:COUNT], axis=0)
    pixels, levels = table[:, :2].astype(np.float64), table[:, 3].astype(np.uint8)
    # A descriptor is taken one level above its keypoint.
    centres = (pixels + 0.5) * _CENTRE_SCALES.take(levels, axis=0) - 0.5
    strengths = (3 * np.log2(table[:, 2] / _FAINTEST)).clip(0, 31).astype(np.uint8)
    return Keypoints(pixels, levels, strengths, steerable.describe(tuple(pyramid), levels, centres))


def _shrunk(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / STEP, fy=1 / STEP, interpolation=cv2.INTER_LINEAR)


@float_kernel
def _weakness(table: np.ndarray, height: int, width: int) -> np.ndarray:
    """Strength counts against the neighbourhood's, so that a bright window does not take every keypoint."""
    tiles, weakness = np.empty(len(table), np.int64), np.empty(len(table), np.float32)
    sums, counts = np.zeros(_TILES**2, np.float32), np.zeros(_TILES**2, np.float32)
    for i in range(len(table)):
        tiles[i] = int(table[i, 0] * _TILES / width) + _TILES * int(table[i, 1] * _TILES / height)
        sums[tiles[i]] += table[i, 2]
        counts[tiles[i]] += 1
    for i in range(len(table)):
        weakness[i] = np.sqrt(sums[tiles[i]] / counts[tiles[i]]) / table[i, 2]
    return weakness


@float_kernel
def _peaks(image: np.ndarray, level: int) -> np.ndarray:
    """x, y at full resolution, strength and level of the strongest blob or saddle in each cell."""
    height, width = image.shape
    peaks, count = np.empty(((height // _CELL + 1) * (width // _CELL + 1), 4), np.float32), 0
    pitch, scale = (width // LANES + 3) * LANES, STEP**level
    band, best = np.zeros((_CELL + 2, pitch), np.float32), np.empty(pitch, np.float32)
    for top in range(_MARGIN, height - _MARGIN if width > 2 * _MARGIN else 0, _CELL):
        rows = min(_CELL, height - _MARGIN - top)
        for row in range(rows + 2):
            for x in range(0, width - _MARGIN + 1, LANES):  # It may run on into the next row.
                store(band, row * pitch + x, _response(image, (top + row - 1) * width + x, width))
        for x in range(_MARGIN, width - _MARGIN, LANES):
            strongest = splat(np.float32(0), LANES)
            for at in range(pitch + x, (rows + 1) * pitch, pitch):
                around = maximum(load(band, at - 1, LANES), load(band, at + 1, LANES))
                for beside in (at - 1, at, at + 1):
                    around = maximum(around, load(band, beside - pitch, LANES))
                    around = maximum(around, load(band, beside + pitch, LANES))
                middle = load(band, at, LANES)
                strongest = maximum(strongest, minimum(middle, (middle - around) * 1e20))
            store(best, x, strongest)
        for left in range(_MARGIN, width - _MARGIN, _CELL):
            x, y, most = left, 1, np.float32(0)
            for column in range(left, min(left + _CELL, width - _MARGIN)):
                value = best[np.uintp(column)]
                x, most = column if value > most else x, max(most, value)
            if most > _FAINTEST**2:
                for row in range(1, rows + 1):
                    y = row if band[np.uintp(row), np.uintp(x)] == most else y
                peaks[count, 0] = (x + 0.5 + vertex(band[y, x - 1], most, band[y, x + 1])) * scale - 0.5
                peaks[count, 1] = (top + y - 0.5 + vertex(band[y - 1, x], most, band[y + 1, x])) * scale - 0.5
                peaks[count, 2], peaks[count, 3] = math.sqrt(most), level
                count += 1
    return peaks[:count]


@inline
def _response(image: np.ndarray, at: int, width: int) -> Any:
    twice = load(image, at, LANES) * 2
    xx = load(image, at - 1, LANES) + load(image, at + 1, LANES) - twice
    yy = load(image, at - width, LANES) + load(image, at + width, LANES) - twice
    xy = load(image, at - width - 1, LANES) + load(image, at + width + 1, LANES)
    xy = xy - load(image, at - width + 1, LANES) - load(image, at + width - 1, LANES)
    # The trace term puts down edges, along which a point would slide.
    return absolute(xx * yy - xy * xy * 0.0625) - (xx + yy) * (xx + yy) * 0.06


@float_kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through a peak and its two neighbours culminates."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-9)
