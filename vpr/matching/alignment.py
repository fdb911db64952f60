"""Aligning two views: landmarks that choose each other, and whose neighbours move as they do."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vpr.features.jit import inline, kernel
from vpr.features.landmarks import Landmarks, grid_cells
from vpr.features.products import INDEX_BITS, INDEX_MASK, NEVER, ROW_BLOCK, Columns, find_best, pack_columns
from vpr.features.projection import BYTE_OFFSET
from vpr.features.simd import load, maximum, minimum, splat, total

# Two matches support each other from 2 to 7 cells apart: adjacent cells overlap, so they agree by chance.
_NEAREST, _FURTHEST = 2, 7
_SLACK_ACROSS, _SLACK_DOWN = 2, 1  # Cells by which their shifts may differ. Parallax is mostly sideways.
_SIMILARITY_WEIGHT = 0.5
_LANES = 32  # Matches are padded to this, so that no slow remainder loop runs.
_NOWHERE = -8192


class Alignment(NamedTuple):
    agreement: float  # Near 0 for unrelated images, 1 for the same image.
    shift: float  # How far the agreeing landmarks moved on average, in cells ...
    slide: complex = 0j  # ... and where to, as x + iy.
    # For each of the place's landmarks:
    nearest: np.ndarray = np.zeros(0, np.int32)  # The query's most similar, as `find_best` gives it.
    support: np.ndarray = np.zeros(0, np.float32)  # Its share of the squared agreement.
    learned: Any = None  # From `align_both`: the `Alignment` of a network's landmarks.

    @property
    def joint(self) -> float:
        """The agreement of all kinds of landmark."""
        return (self.agreement + self.learned.agreement) / 2 if self.learned else self.agreement


class Matcher:
    """One query image, prepared for comparison with many places."""

    def __init__(self, query: Landmarks | None) -> None:
        self.landmarks = query = query or Landmarks(np.zeros((0, 0, 4), np.int8))
        descriptors = query.grid.reshape(-1, query.grid.shape[2])
        bias = _offset_bias(descriptors)
        self._columns, self._cells = pack_columns(descriptors, bias), query.cells
        self.textured = bias != NEVER
        self.coverage = np.count_nonzero(self.textured) / max(len(bias), 1)
        self.learned = query.learned and Matcher(query.learned)

    def align_both(self, place: Landmarks | None) -> Alignment:
        """With a network's landmarks too, where the query has them."""
        dense = self.align(place)
        return dense._replace(learned=self.learned.align(place and place.learned)) if self.learned else dense

    def align(self, place: Landmarks | None) -> Alignment:
        if place is None or not (place.grid.size and self._cells.size):
            return Alignment(0.0, 0.0)
        place = place.thinned()
        full = _full_support(*place.grid.shape[:2], place.chequered)
        return Alignment(*_align(place.descriptors, place.cells, self._columns, self._cells, full))


def combine(agreement: float, similarity: float) -> float:
    return (agreement + _SIMILARITY_WEIGHT * similarity) / (1 + _SIMILARITY_WEIGHT)


@lru_cache(maxsize=64)
def _full_support(rows: int, columns: int, chequered: bool) -> int:
    """The support when every landmark matches."""
    cells = grid_cells(rows, columns, chequered)
    matches = np.full((4, cells.shape[1] + _LANES), _NOWHERE, np.int16)
    matches[:2, :-_LANES] = cells
    matches[2:] = 0
    return max(1, int(_support(matches, cells.shape[1]).sum()))


@kernel
def _offset_bias(descriptors: np.ndarray) -> np.ndarray:
    """Cancels the offset that makes the other side's bytes positive, and rules out empty cells."""
    bias = np.empty(len(descriptors), np.int32)
    for i in range(len(descriptors)):
        summed = squares = np.int32(0)
        for j in range(descriptors.shape[1]):
            value = descriptors[i, j]
            summed, squares = np.int32(summed + value), np.int32(squares + value * value)
        bias[i] = -BYTE_OFFSET * summed if squares else NEVER
    return bias


@kernel
def _align(
    place: np.ndarray, place_cells: np.ndarray, query: Columns, query_cells: np.ndarray, full_support: int
) -> tuple[float, float, complex, np.ndarray, np.ndarray]:
    count, dimensions = place.shape
    rows = np.full((-(-count // ROW_BLOCK) * ROW_BLOCK, dimensions), BYTE_OFFSET, np.int8)
    source, target = place.reshape(-1), rows.reshape(-1)
    for i in range(len(source)):
        target[i] += source[i]
    of_place, of_query = np.empty(len(rows), np.int32), np.empty(len(query.bias), np.int32)
    find_best(rows.view(np.int32), query, of_place, of_query)

    matches = np.full((4, count + _LANES), _NOWHERE, np.int16)  # x, y and the shift in each.
    matched, found = np.empty(count, np.int32), 0
    for i in range(count):
        j = of_place[i] & INDEX_MASK
        if of_place[i] >> INDEX_BITS > 0 and of_query[j] & INDEX_MASK == i:
            for axis in range(2):
                matches[axis, found] = place_cells[axis, i]
                matches[2 + axis, found] = query_cells[axis, j] - place_cells[axis, i]
            matched[found] = i
            found += 1
    pairs, support = _support(matches, found), np.zeros(count, np.float32)
    all_pairs, moved, across, down = 0, 0.0, 0, 0
    for k in range(found):
        support[matched[k]] = pairs[k] / full_support
        all_pairs += pairs[k]
        across, down = across + pairs[k] * matches[2, k], down + pairs[k] * matches[3, k]
        moved += pairs[k] * math.sqrt(matches[2, k] ** 2 + matches[3, k] ** 2)
    weight = 1 / max(all_pairs, 1)
    slide = complex(across * weight, down * weight)
    return math.sqrt(all_pairs / full_support), moved * weight, slide, of_place, support


@kernel
def _support(matches: np.ndarray, count: int) -> np.ndarray:
    """How many other matches support each."""
    support = np.empty(count, np.int32)
    for i in range(count):
        x, y, dx, dy = matches[0, i], matches[1, i], matches[2, i], matches[3, i]
        alike = splat(np.int16(0), _LANES)
        for j in range(0, count, _LANES):
            apart = maximum(_gap(matches, 0, j, x), _gap(matches, 1, j, y))
            excess = maximum(_gap(matches, 2, j, dx) - _SLACK_ACROSS, _gap(matches, 3, j, dy) - _SLACK_DOWN)
            excess = maximum(excess, maximum(apart - _FURTHEST, apart * -1 + _NEAREST))
            alike = alike + minimum(maximum(excess * -1 + 1, 0), 1)
        support[i] = total(alike)
    return support


@inline
def _gap(matches: np.ndarray, row: int, start: int, value: int) -> Any:
    difference = load(matches, row * matches.shape[1] + start, _LANES) - value
    return maximum(difference, difference * -1)
