"""Spatial verification: landmarks that choose each other, and whose neighbours move as they do."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vpr.features.landmarks import Landmarks
from vpr.features.products import INDEX_BITS, INDEX_MASK, NEVER, ROW_BLOCK, Columns, find_best, pack_columns
from vpr.features.projection import BYTE_OFFSET
from vpr.features.simd import kernel

_REACH = 5  # Cells within which two matches are neighbours ...
_SLACK = 1  # ... and by which their shifts may differ.
_SIMILARITY_WEIGHT = 0.5
Score = TypeVar("Score", float, np.ndarray)


class Alignment(NamedTuple):
    agreement: float  # 0 for unrelated images, 1 for the same image.
    shift: float  # How far the agreeing landmarks moved on average, in cells.


class Matcher:
    """One query image, prepared for comparison with many places."""

    def __init__(self, query: Landmarks | None) -> None:
        self.landmarks = query = query or Landmarks(np.zeros((0, 0, 4), np.int8))
        descriptors = query.grid.reshape(-1, query.grid.shape[2])
        bias = _offset_bias(descriptors)
        self._columns = pack_columns(descriptors, bias)
        self.coverage = np.count_nonzero(bias != NEVER) / max(
            len(bias), 1
        )  # The share of cells with texture.
        self._cells = query.cells

    def align(self, place: Landmarks | None) -> Alignment:
        if place is None or not (place.grid.size and self._cells.size):
            return Alignment(0.0, 0.0)
        place = place.thinned()
        descriptors = place.grid.reshape(-1, place.grid.shape[2])
        return Alignment(
            *_align(descriptors, place.cells, self._columns, self._cells, 0.5 if place.chequered else 1.0)
        )


def rerank(query: Landmarks, places: Sequence[Landmarks], similarities: np.ndarray) -> np.ndarray:
    """New scores for the places that a search returned."""
    matcher = Matcher(query)
    return combine(np.array([matcher.align(place).agreement for place in places]), similarities)


def combine(agreements: Score, similarities: Score) -> Score:
    return (agreements + _SIMILARITY_WEIGHT * similarities) / (1 + _SIMILARITY_WEIGHT)


@kernel
def _offset_bias(descriptors: np.ndarray) -> np.ndarray:
    """Cancels the offset that makes the other side's bytes positive, and rules out empty cells."""
    bias = np.empty(len(descriptors), np.int32)
    for i in range(len(descriptors)):
        summed = squares = np.int32(0)
        for value in descriptors[i]:
            summed, squares = np.int32(summed + value), np.int32(squares + value * value)
        bias[i] = -BYTE_OFFSET * summed if squares else NEVER
    return bias


@kernel
def _align(
    place: np.ndarray, place_cells: np.ndarray, query: Columns, query_cells: np.ndarray, density: float
) -> tuple[float, float]:
    count, dimensions = place.shape
    rows = np.full((-(-count // ROW_BLOCK) * ROW_BLOCK, dimensions), BYTE_OFFSET, np.int8)
    source, target = place.ravel(), rows.ravel()
    for i in range(len(source)):
        target[i] += source[i]
    of_place, of_query = np.empty(len(rows), np.int32), np.empty(len(query.bias), np.int32)
    find_best(rows.view(np.int32), query, of_place, of_query)

    x, y, dx, dy = (
        np.empty(count, np.int16),
        np.empty(count, np.int16),
        np.empty(count, np.int16),
        np.empty(count, np.int16),
    )
    matches = 0
    for i in range(count):
        j = of_place[i] & INDEX_MASK
        if of_place[i] >> INDEX_BITS > 0 and of_query[j] & INDEX_MASK == i:
            x[matches], y[matches] = place_cells[0, i], place_cells[1, i]
            dx[matches], dy[matches] = query_cells[0, j] - x[matches], query_cells[1, j] - y[matches]
            matches += 1

    support, moved = 0, 0.0
    for i in range(matches):
        alike: Any = np.int16(-1)  # Narrow, so that more fit in a register.
        for j in range(matches):
            near = _within(x[j], x[i], _REACH) & _within(y[j], y[i], _REACH)
            alike = np.int16(alike + (near & _within(dx[j], dx[i], _SLACK) & _within(dy[j], dy[i], _SLACK)))
        support += alike
        moved += alike * np.sqrt(np.float32(dx[i] * dx[i] + dy[i] * dy[i]))
    return min(1.0, np.sqrt(support / (count * density * (2 * _REACH) ** 2))), moved / max(support, 1)


@kernel
def _within(a: int, b: int, limit: int) -> np.bool_:
    return np.uint16(a - b + limit) <= np.uint16(2 * limit)
