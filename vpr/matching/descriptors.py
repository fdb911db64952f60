"""Pairing two images' keypoints by their descriptors."""

import math
from typing import NamedTuple

import numpy as np

from vpr.features import steerable
from vpr.features.jit import kernel
from vpr.features.products import (
    COLUMN_BLOCK,
    INDEX_BITS,
    INDEX_MASK,
    LANE_INDEX,
    NEVER,
    ROW_BLOCK,
    Columns,
    multiply,
)
from vpr.features.simd import LANES, largest, load, maximum, minimum, splat, store

_RATIO = 0.92
DISTINCT = 0.75  # Matches under this ratio are seldom chance.
GUIDED = 1  # Ratios from this up mark matches that were sought only where they were expected.
PROBED, STRONGEST = 192, 448  # Keypoints that a quick look takes, and a quick match.
_OFFSET = steerable.LIMIT + 1  # Makes a descriptor's bytes positive.
_LOWEST = np.int32(-(1 << 31))
_QUADS = steerable.DIMENSIONS // 4


class Matches(NamedTuple):
    """Most distinct first."""

    ours: np.ndarray
    theirs: np.ndarray
    ratios: np.ndarray  # The distance over the runner-up's.
    roll: int = 0  # The steps that ours were turned by.

    def only(self, chosen: np.ndarray | slice) -> "Matches":
        return Matches(self.ours[chosen], self.theirs[chosen], self.ratios[chosen], self.roll)

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.ratios < DISTINCT))


def match(ours: np.ndarray, theirs: np.ndarray, roll: int = 0) -> Matches:
    """The descriptors that are each other's distinctly nearest."""
    nearest, ratios = _nearest(steerable.turned(ours, roll), theirs)
    order = np.flatnonzero(ratios < _RATIO)
    order = order[np.argsort(ratios[order], kind="stable")]
    return Matches(order, nearest[order], ratios[order], roll)


def overlap(ours: np.ndarray, theirs: np.ndarray) -> int:
    """A quick measure of how much two images share."""
    return int(np.count_nonzero(_nearest(ours[:PROBED], theirs[:PROBED])[1] < DISTINCT))


def likeliest_roll(ours: np.ndarray, theirs: np.ndarray) -> int:
    """The steps of `steerable.turned` at which ours look most like theirs."""
    return max(
        range(steerable.TURNS), key=lambda step: overlap(steerable.turned(ours[:PROBED], step), theirs)
    )


@kernel
def _interleaved(descriptors: np.ndarray) -> Columns:
    """With the bias that makes a product minus half the squared distance, but for the row's own term."""
    padded, words = -(-len(descriptors) // COLUMN_BLOCK) * COLUMN_BLOCK, descriptors.view(np.int32)
    quads = np.zeros((padded // (2 * LANES), _QUADS, 2 * LANES), np.int32)
    bias = np.full(padded, NEVER, np.int32)
    for i in range(len(descriptors)):
        summed = np.int32(0)
        for k in range(steerable.DIMENSIONS):
            value = np.int32(descriptors[i, k])
            summed = np.int32(summed + value * (value + 2 * _OFFSET))
        bias[i] = -(summed >> 1)
        for quad in range(_QUADS):
            quads[i // (2 * LANES), quad, i % (2 * LANES)] = words[i, quad]
    return Columns(quads, bias)


@kernel
def _nearest(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best column, and its distance over the runner-up's; 1 unless the choice is mutual."""
    count, columns = len(ours), _interleaved(theirs)
    width = len(columns.bias)
    nearest, ratios, bests = np.zeros(count, np.int64), np.ones(count, np.float32), np.zeros(count, np.int32)
    if len(theirs) < 2:
        return nearest, ratios
    rows, products = (
        np.zeros((ROW_BLOCK, steerable.DIMENSIONS), np.int8),
        np.empty(ROW_BLOCK * width, np.int32),
    )
    column_best, lanes, halves = (
        np.full(width, _LOWEST),
        np.empty(LANES, np.int32),
        np.empty(ROW_BLOCK, np.int32),
    )
    words = rows.view(np.int32)
    for first in range(0, count, ROW_BLOCK):
        for row in range(min(ROW_BLOCK, count - first)):
            squares = np.int32(0)
            for k in range(steerable.DIMENSIONS):
                value = np.int32(ours[first + row, k])
                rows[row, k], squares = value + _OFFSET, np.int32(squares + value * value)
            halves[row] = squares >> 1
        multiply(words, columns, products)
        for row in range(min(ROW_BLOCK, count - first)):
            best = second = splat(_LOWEST, LANES)
            tags, half = load(LANE_INDEX, 0, LANES), halves[row]
            for column in range(0, width, LANES):
                found = load(products, row * width + column, LANES) - half
                store(column_best, column, maximum(load(column_best, column, LANES), found))
                tagged, tags = (found << INDEX_BITS) + tags, tags + LANES
                best, second = maximum(best, tagged), maximum(second, minimum(best, tagged))
            winner = largest(best)
            store(lanes, 0, best)
            lanes[winner % LANES] = largest(second)
            runner_up = largest(load(lanes, 0, LANES)) >> INDEX_BITS
            bests[first + row], nearest[first + row] = winner >> INDEX_BITS, winner & INDEX_MASK
            ratios[first + row] = math.sqrt(max(-(winner >> INDEX_BITS), 1) / max(-runner_up, 1))
    for index in range(count):
        if bests[index] < column_best[nearest[index]]:
            ratios[index] = 1
    return nearest, ratios
