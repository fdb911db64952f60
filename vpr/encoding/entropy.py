"""Spatial distribution entropy: how widely each word's features are spread."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vpr.encoding import tiles
from vpr.features.jit import kernel

POSITION_BINS = 25
SHAPE_BINS = 16  # For scale, and for orientation.


class Layout(NamedTuple):
    """Each tile's features, sorted by bin, so that a histogram is counted without being stored."""

    features: np.ndarray
    bins: np.ndarray
    shapes: np.ndarray  # The bin of scale and orientation alone.
    ends: np.ndarray  # Of each tile's run.
    joint: bool


def lay_out(
    positions: np.ndarray,
    scales: np.ndarray | None,
    orientations: np.ndarray | None,
    tiled: bool,
    joint: bool,
) -> Layout:
    """`joint` bins scale and orientation with position; otherwise they get one entropy for all words."""
    members = tiles.MEMBERS[:, tiles.regions_of(positions)] if tiled else np.ones((1, len(positions)), bool)
    runs = []
    for box, inside in zip(tiles.BOXES, map(np.flatnonzero, members), strict=False):
        x, y = _bin((positions[inside] - box[:2]) / (box[2:] - box[:2]), POSITION_BINS).T
        shapes = np.zeros(len(inside), int)
        for values in (given[inside] for given in (scales, orientations) if given is not None):
            shapes = shapes * SHAPE_BINS + _bin(values / max(values.max(initial=0), 1e-30), SHAPE_BINS)
        bins = (y * POSITION_BINS + x) * SHAPE_BINS**2 + joint * shapes
        runs.append(np.array([inside, bins, shapes], np.uint32)[:, np.argsort(bins, kind="stable")])
    features, bins, shapes = np.ascontiguousarray(np.hstack(runs))
    return Layout(features, bins, shapes, members.sum(axis=1).cumsum(), joint)


def _bin(fractions: np.ndarray, count: int) -> np.ndarray:
    return np.clip((fractions * count).astype(int), 0, count - 1)


def entropies(words: np.ndarray, word_count: int, layout: Layout) -> np.ndarray:
    """Tiles x words, in nats, and one more column unless joint; -inf where there is no feature.

    A feature whose word is -1 is left out.
    """
    found = _entropies(words, word_count, layout, _growth(len(words).bit_length()))
    return np.ascontiguousarray(found[:, :-1]) if layout.joint else found


@lru_cache(maxsize=8)
def _growth(bits: int) -> np.ndarray:
    """What n ln n gains from n to n + 1."""
    counts = np.arange((1 << bits) + 1)
    return np.diff(counts * np.log(np.maximum(counts, 1)))


@kernel
def _entropies(words: np.ndarray, word_count: int, layout: Layout, growth: np.ndarray) -> np.ndarray:
    """The entropy of counts n that add up to N is ln N - sum(n ln n) / N."""
    out = np.full((len(layout.ends), word_count + 1), -np.inf, np.float32)
    start = 0
    for tile, end in enumerate(layout.ends):
        last_bin = np.zeros(word_count, np.uint32)
        in_bin, totals = np.zeros(word_count, np.uint32), np.zeros(word_count + 1, np.uint32)
        logs, of_shape = np.zeros(word_count + 1), np.zeros(SHAPE_BINS**2, np.uint32)
        for i in range(np.uintp(start), np.uintp(end)):
            if words[layout.features[i]] < 0:
                continue
            word = np.uintp(words[layout.features[i]])
            count = np.uint32(in_bin[word] * (last_bin[word] == layout.bins[i]))
            last_bin[word], in_bin[word] = layout.bins[i], count + 1
            logs[word] += growth[count]
            totals[word] += 1
            of_shape[layout.shapes[i]] += 1
        for count in of_shape:
            if count:
                totals[-1] += count
                logs[-1] += count * np.log(np.float64(count))
        for column, total in enumerate(totals):
            if total:
                out[tile, column] = np.log(np.float32(total)) - logs[column] / total
        start = end
    return out
