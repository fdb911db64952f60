"""The fused dense path: describe, reduce, assign and sum one row at a time, inside the cache."""

from typing import NamedTuple

import numpy as np

from vpr.features import landmarks, rootsift
from vpr.features.jit import kernel
from vpr.features.landmarks import Landmarks
from vpr.features.products import INDEX_MASK, ROW_BLOCK, Columns, find_best, pack_columns
from vpr.features.projection import BYTE_OFFSET, Projection, pack_projection, project
from vpr.features.rootsift import Scale, describe_row
from vpr.features.simd import convert, load, store


class DenseSums(NamedTuple):
    byte_sums: np.ndarray  # int32, regions x words x dimensions: of descriptors times `scale` plus `offset`.
    counts: np.ndarray  # float32, regions x words.
    words: list[np.ndarray]  # For each scale, each descriptor's word, or -1 where it is left out.
    landmarks: Landmarks
    scale: int
    offset: int


class DenseVocabulary:
    def __init__(self, centres: np.ndarray, projection: np.ndarray) -> None:
        self._shape = centres.shape
        self._reduced = centres.shape[1] < rootsift.DIMENSIONS
        self._projection = pack_projection(projection)
        self._scale, self._offset = _byte_form(self._reduced)
        # The nearest centre c has the largest x.c - |c|^2 / 2, wherever the origin is.
        points = centres.astype(np.float64) * self._scale + self._offset
        middle = points.mean(axis=0)
        gain = min(127 / max(np.abs(points - middle).max(), 1e-6), 4)
        quantised = np.rint(gain * (points - middle))
        self._columns = pack_columns(quantised, -quantised @ middle - (quantised**2).sum(axis=1) / (2 * gain))

    def accumulate(self, scales: list[tuple[Scale, np.ndarray]], cuts: tuple[float, ...] = ()) -> DenseSums:
        """`cuts`, fractions of both sides of the image, part it into regions that are summed separately."""
        sums = np.zeros(((len(cuts) + 1) ** 2, *self._shape), np.int32)
        counts = np.zeros(sums.shape[:2], np.int32)
        words = []
        for scale, clear in scales:
            # Landmarks come from the largest bins, which bear a change of light best.
            every = landmarks.spacing(clear.size)
            shape = clear[::every, ::every].shape if scale is scales[-1][0] else (0, 0)
            grid = np.zeros((*shape, len(self._projection.factors)), np.int8)
            down, across = (np.searchsorted(cuts, fractions(scale.first, scale.step, n)) for n in clear.shape)
            regions = (down * (len(cuts) + 1), across)
            words.append(
                _accumulate(scale, clear, self._projection, self._columns, regions, sums, counts, grid, every)
            )
        landmarks.centre(grid)
        return DenseSums(sums, counts.astype(np.float32), words, Landmarks(grid), self._scale, self._offset)


def dense_descriptors(
    scale: Scale, clear: np.ndarray, projection: np.ndarray | None = None, every: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The unit descriptors of every so many rows, and their x and y from 0 to 1."""
    packed = None if projection is None else pack_projection(projection)
    gain, offset = _byte_form(packed is not None)
    raw = out = np.zeros((-(-scale.columns // ROW_BLOCK) * ROW_BLOCK, rootsift.DIMENSIONS), np.int8)
    if packed is not None:
        out = np.empty((len(raw), len(packed.factors)), np.int8)
    textured = np.empty(scale.columns, np.bool_)
    across, down = (
        fractions(scale.first, scale.step, scale.columns),
        fractions(scale.first, scale.step, scale.rows),
    )
    descriptors, positions = [out[:0]], [np.empty((0, 2))]
    for row in range(0, scale.rows, every):
        describe_row(scale, row, raw, textured)
        if packed is not None:
            project(raw, down[row], packed, out)
        kept = np.flatnonzero(textured & clear[row])
        descriptors.append(out[kept])
        positions.append(np.column_stack([across[kept], np.full(len(kept), down[row])]))
    return (np.concatenate(descriptors).astype(np.float32) - offset) / gain, np.concatenate(positions)


def _byte_form(reduced: bool) -> tuple[int, int]:
    return (landmarks.LENGTH, BYTE_OFFSET) if reduced else (rootsift.BYTE_SCALE, 0)


@kernel
def fractions(first: float, step: int, count: int) -> np.ndarray:
    """Where the descriptors along one side are centred, from 0 to 1."""
    centres = np.empty(count)
    for i in range(count):
        centres[i] = (first + step * i) / (2 * first + step * (count - 1))
    return centres


@kernel
def _accumulate(
    scale: Scale,
    clear: np.ndarray,
    projection: Projection,
    vocabulary: Columns,
    regions: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
    counts: np.ndarray,
    grid: np.ndarray,
    every: int,
) -> np.ndarray:
    _, word_count, dimensions = sums.shape
    padded = -(-scale.columns // ROW_BLOCK) * ROW_BLOCK
    raw = np.zeros((padded, rootsift.DIMENSIONS), np.int8)
    reduced = np.empty((padded, grid.shape[2]), np.int8)
    summed = raw if dimensions == rootsift.DIMENSIONS else reduced
    usable, best = np.empty(scale.columns, np.bool_), np.empty(padded, np.int32)
    words = np.full((scale.rows, scale.columns), -1, np.int16)
    heights = fractions(scale.first, scale.step, scale.rows)
    for row in range(scale.rows):
        describe_row(scale, row, raw, usable)
        has_landmarks = row % every == 0 and grid.size > 0
        if has_landmarks or dimensions < rootsift.DIMENSIONS:
            project(raw, heights[row], projection, reduced)
        find_best(summed.view(np.int32), vocabulary, best, None)
        for column in range(scale.columns):
            if not (usable[column] and clear[row, column]):
                continue
            word, region = best[column] & INDEX_MASK, regions[0][row] + regions[1][column]
            words[row, column] = word
            counts[region, word] += 1
            at = (region * word_count + word) * dimensions
            for j in range(0, dimensions, 16):
                descriptor = convert(load(summed, column * dimensions + j, 16), np.int32)
                store(sums, at + j, load(sums, at + j, 16) + descriptor)
        for cell in range(grid.shape[1] if has_landmarks else 0):
            if words[row, cell * every] >= 0:
                for j in range(0, grid.shape[2], 16):
                    descriptor = load(reduced, cell * every * grid.shape[2] + j, 16) - BYTE_OFFSET
                    store(grid, (row // every * grid.shape[1] + cell) * grid.shape[2] + j, descriptor)
    return words
