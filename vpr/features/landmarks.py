"""The compact local features that are kept with a place, to verify matches against it."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from vpr.features.image import stretched
from vpr.features.jit import kernel
from vpr.features.simd import convert, floor, load, maximum, minimum, splat, store, total

LENGTH = 127  # Of every descriptor; no component exceeds LIMIT.
LIMIT = 63
_HEADER = np.dtype("<u2")
_MAX_CELLS, _MAX_KEPT = 1200, 640


@dataclass(frozen=True, eq=False, slots=True)
class Landmarks:
    """Descriptors on a regular grid of at most 4,096 cells. A cell with nothing to see is all zero."""

    grid: np.ndarray  # int8, rows x columns x dimensions, the last a multiple of 4.
    chequered: bool = False  # Only the black squares are left, so each row holds half its cells.
    learned: "Landmarks | None" = None  # A network's, on a grid of their own, beside dense SIFT's.
    vector: np.ndarray | None = None  # With `learned`: the dense features' own VLAD, in float16.

    def thinned(self) -> "Landmarks":
        """The half that a place keeps. A query, with all its cells, still has one near each of these."""
        rows, columns, dimensions = self.grid.shape
        learned = self.learned and self.learned.thinned()
        if self.chequered or rows * columns <= _MAX_KEPT:
            return self if learned is self.learned else replace(self, learned=learned)
        kept = np.empty((rows, columns // 2, dimensions), np.int8)
        kept[0::2], kept[1::2] = self.grid[0::2, : columns - 1 : 2], self.grid[1::2, 1::2]
        return Landmarks(kept, True, learned, self.vector)

    def without(self, hidden: np.ndarray) -> "Landmarks":
        """Emptied where `hidden`, which is stretched over the grid, is true."""
        grid = self.grid * ~stretched(hidden, self.grid.shape[:2])[..., None] if self.grid.size else self.grid
        return replace(self, grid=grid, learned=self.learned and self.learned.without(hidden))

    @property
    def descriptors(self) -> np.ndarray:
        """A row for each cell. Read-only, as they come from a map, so that one kernel serves all."""
        descriptors = self.grid.reshape(-1, self.grid.shape[2])
        descriptors.flags.writeable = False
        return descriptors

    @property
    def cells(self) -> np.ndarray:
        """The x (first row) and y of each descriptor, in cells from the middle of the image."""
        return grid_cells(*self.grid.shape[:2], self.chequered)

    def to_bytes(self) -> bytes:
        header = np.array([*self.grid.shape, self.chequered], _HEADER).tobytes()
        learned = self.learned.to_bytes() if self.learned else b""
        vector = b"" if self.vector is None else self.vector.astype("<f2").tobytes()
        return header + self.grid.tobytes() + learned + vector

    @classmethod
    def from_bytes(cls, data: bytes) -> "Landmarks":
        first, end = _read_grid(data, 0)
        if end == len(data):
            return first
        learned, end = _read_grid(data, end)
        return replace(first, learned=learned, vector=np.frombuffer(data, "<f2", offset=end))


def _read_grid(data: bytes, start: int) -> tuple[Landmarks, int]:
    """Also where it ends."""
    *shape, chequered = np.frombuffer(data, _HEADER, 4, start).tolist()
    start, size = start + 4 * _HEADER.itemsize, math.prod(shape)
    return Landmarks(np.frombuffer(data, np.int8, size, start).reshape(shape), bool(chequered)), start + size


def spacing(features: int) -> int:
    """In a grid of this many features, every how many rows and columns become landmarks."""
    return max(1, math.ceil(math.sqrt(features / _MAX_CELLS) - 0.1))


@lru_cache(maxsize=64)
def grid_cells(rows: int, columns: int, chequered: bool) -> np.ndarray:
    y, x = np.indices((rows, columns))
    if chequered:
        x, columns = 2 * x + y % 2, 2 * columns
    return np.array([x.ravel() - columns // 2, y.ravel() - rows // 2], np.int16)


@kernel
def centre(grid: np.ndarray) -> None:
    """Take the image's mean landmark off each, so that what its light or lens adds everywhere drops out.

    The dimensions are a multiple of 16. The last, the image row, stays.
    """
    dimensions = grid.shape[2]
    cells = grid.reshape(-1, dimensions)
    mean, textured, count = np.zeros(dimensions, np.float32), np.zeros(len(cells), np.bool_), 0
    for i in range(len(cells)):
        squares = splat(np.float32(0), 16)
        for j in range(0, dimensions, 16):
            value = convert(load(cells, i * dimensions + j, 16), np.float32)
            store(mean, j, load(mean, j, 16) + value)
            squares = squares + value * value
        textured[i] = total(squares) > 0
        count += textured[i]
    for j in range(dimensions):
        mean[j] /= max(count, 1)
    mean[-1] = 0
    for i in range(len(cells)):
        if not textured[i]:
            continue
        squares = splat(np.float32(0), 16)
        for j in range(0, dimensions, 16):
            value = convert(load(cells, i * dimensions + j, 16), np.float32) - load(mean, j, 16)
            squares = squares + value * value
        factor = np.float32(LENGTH) / np.sqrt(total(squares) + np.float32(1))
        for j in range(0, dimensions, 16):
            value = (convert(load(cells, i * dimensions + j, 16), np.float32) - load(mean, j, 16)) * factor
            value = floor(maximum(minimum(value, LIMIT), -LIMIT) + 0.5)
            store(cells, i * dimensions + j, convert(convert(value, np.int32), np.int8))
