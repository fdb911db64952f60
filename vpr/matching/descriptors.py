"""Pairing two images' keypoint descriptors."""

import math

import numpy as np

from vpr.features.jit import kernel
from vpr.features.keypoints import LENGTH
from vpr.features.products import INDEX_BITS, INDEX_MASK, LANE_INDEX, ROW_BLOCK, multiply, pack_columns
from vpr.features.simd import LANES, largest, load, maximum, minimum, splat, store

_RATIO = 0.92


def match(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of descriptors that are each other's distinctly nearest, most distinct first."""
    if not (len(first) and len(second)):
        return np.zeros(0, int), np.zeros(0, int)
    rows = np.pad(first, ((0, -len(first) % ROW_BLOCK), (0, 0))).view(np.int32)
    columns = pack_columns(second, np.zeros(len(second)))
    products = np.empty((len(rows), len(columns.bias)), np.int32)
    multiply(rows, columns, products.reshape(-1))
    nearest, ratios = _nearest(products[: len(first)])
    order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < _RATIO)]
    return order, nearest[order]


@kernel
def _nearest(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best column, and its distance over the runner-up's; 1 unless the choice is mutual."""
    count, width = products.shape
    column_best, bests = np.zeros(width, np.int32), np.zeros(count, np.int32)
    nearest, ratios, lanes = np.zeros(count, np.int64), np.ones(count), np.empty(LANES, np.int32)
    for index in range(count):
        best = second = splat(np.int32(0), LANES)
        for column in range(0, width, LANES):
            found = load(products, index * width + column, LANES)
            store(column_best, column, maximum(load(column_best, column, LANES), found))
            # Counting the column down makes the first of equals win.
            tagged = (maximum(found, 0) << INDEX_BITS) + (INDEX_MASK - column) - load(LANE_INDEX, 0, LANES)
            best, second = maximum(best, tagged), maximum(second, minimum(best, tagged))
        winner, runner_up = largest(best), largest(second)
        store(lanes, 0, best)
        for other in lanes:
            runner_up = max(runner_up, other if other != winner else 0)
        bests[index], nearest[index] = winner >> INDEX_BITS, INDEX_MASK - (winner & INDEX_MASK)
        squares = max(LENGTH**2 - bests[index], 1), max(LENGTH**2 - (runner_up >> INDEX_BITS), 1)
        ratios[index] = math.sqrt(squares[0] / squares[1])
    for index in range(count):
        if bests[index] < max(column_best[nearest[index]], 1):
            ratios[index] = 1
    return nearest, ratios
