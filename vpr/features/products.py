"""The byte matrix product behind projection, word assignment and landmark matching."""

from typing import Any, NamedTuple

import numpy as np

from vpr.features.jit import inline, kernel
from vpr.features.simd import (
    LANES,
    begin_short,
    dot4,
    dot4_short,
    end_short,
    largest,
    load,
    maximum,
    splat,
    store,
)

ROW_BLOCK = 4
COLUMN_BLOCK = 32
INDEX_BITS = 12  # A score and an index share an int32, so that one maximum finds both.
INDEX_MASK = (1 << INDEX_BITS) - 1
NEVER = -(1 << (29 - INDEX_BITS)) - (1 << 15)  # As a bias, and wrapped to an int16: this column cannot win.
_LOWEST = np.int32(-(1 << 31))
LANE_INDEX = np.arange(LANES, dtype=np.int32)


class Columns(NamedTuple):
    """Signed byte vectors, interleaved for `dot4` and padded to a multiple of COLUMN_BLOCK."""

    quads: np.ndarray  # int32, blocks x dimensions / 4 x two registers of columns.
    bias: np.ndarray  # int32, added to every product with the column.


def pack_columns(vectors: np.ndarray, bias: np.ndarray) -> Columns:
    count, dimensions = vectors.shape
    padded = -(-count // COLUMN_BLOCK) * COLUMN_BLOCK
    plain, biases = np.zeros((padded, dimensions), np.int8), np.full(padded, NEVER, np.int32)
    plain[:count], biases[:count] = vectors, np.rint(bias)
    quads = _aligned(plain.size // 4).reshape(padded // (2 * LANES), dimensions // 4, 2 * LANES)
    quads[:] = plain.view(np.int32).reshape(len(quads), 2 * LANES, dimensions // 4).swapaxes(1, 2)
    return Columns(quads, biases)


def _aligned(count: int) -> np.ndarray:
    """A register that straddles two cache lines takes two loads."""
    room = np.empty(count + 16, np.int32)
    start = -room.__array_interface__["data"][0] % 64 // 4
    return room[start : start + count]


@kernel
def round_to_bytes(row: np.ndarray, out: np.ndarray) -> float:
    """Scale a float32 row to fill the range of int8, and return the size of one step."""
    most = np.int32(0)
    for j in range(len(row)):  # As integers, magnitudes keep their order and their maximum vectorises.
        most = max(most, np.int32(np.float32(row[j]).view(np.int32) & np.int32(0x7FFFFFFF)))
    scale = np.int32(most).view(np.float32) / np.float32(127)
    factor = np.float32(1) / max(scale, np.float32(1e-30))
    for j in range(len(row)):
        out[j] = np.int8(np.int32(np.rint(row[j] * factor)))
    return float(scale)


@inline
def _add(sums: Any, rows: Any, column: Any, short: bool) -> Any:
    (a, b, c, d), (w, x, y, z) = sums, rows
    if short:
        return (
            dot4_short(a, w, column),
            dot4_short(b, x, column),
            dot4_short(c, y, column),
            dot4_short(d, z, column),
        )
    return dot4(a, w, column), dot4(b, x, column), dot4(c, y, column), dot4(d, z, column)


@inline
def _begin(bias: Any, short: bool) -> Any:
    start = begin_short(bias) if short else bias
    return start, start, start, start


@inline
def _end(sums: Any, short: bool) -> Any:
    a, b, c, d = sums
    return (end_short(a), end_short(b), end_short(c), end_short(d)) if short else sums


@inline
def _block(rows: np.ndarray, row: int, columns: Columns, column: int, short: bool) -> Any:
    """The products of four rows (int32 views of bytes from 0 to 127) with two registers of columns."""
    quads = columns.quads.shape[1]
    left = _begin(load(columns.bias, column, LANES), short)
    right = _begin(load(columns.bias, column + LANES, LANES), short)
    for quad in range(quads):
        at, start = np.uintp(quad), column * quads + 2 * LANES * quad
        a, b = splat(rows[np.uintp(row), at], LANES), splat(rows[np.uintp(row + 1), at], LANES)
        c, d = splat(rows[np.uintp(row + 2), at], LANES), splat(rows[np.uintp(row + 3), at], LANES)
        left = _add(left, (a, b, c, d), load(columns.quads, start, LANES), short)
        right = _add(right, (a, b, c, d), load(columns.quads, start + LANES, LANES), short)
    return _end(left, short), _end(right, short)


@kernel
def multiply(rows: np.ndarray, columns: Columns, out: np.ndarray) -> None:
    """Every product. The number of rows, here and below, is a multiple of ROW_BLOCK."""
    width = len(columns.bias)
    for row in range(0, len(rows), ROW_BLOCK):
        for column in range(0, width, 2 * LANES):
            left, right = _block(rows, row, columns, column, False)
            for i in range(ROW_BLOCK):
                store(out, (row + i) * width + column, left[i])
                store(out, (row + i) * width + column + LANES, right[i])


@inline
def _keep_best(best: Any, left: Any, right: Any, index: Any) -> Any:
    return maximum(best, maximum((left << INDEX_BITS) + index, (right << INDEX_BITS) + index + LANES))


@inline
def _keep_best_row(best: np.ndarray, column: int, scores: Any, row: int) -> None:
    winner = load(best, column, LANES)
    for i in range(ROW_BLOCK):
        winner = maximum(winner, (scores[i] << INDEX_BITS) + (row + i))
    store(best, column, winner)


@kernel
def find_best(rows: np.ndarray, columns: Columns, of_row: np.ndarray, of_column: np.ndarray | None) -> None:
    """Each row's best column and, if asked, each column's best row, as `score << INDEX_BITS | index`.

    With `of_column`, the scores must fit an int16, as those of landmarks do.
    """
    if of_column is not None:
        of_column[:] = _LOWEST
    for row in range(0, len(rows), ROW_BLOCK):
        a = b = c = d = splat(_LOWEST, LANES)
        for column in range(0, len(columns.bias), 2 * LANES):
            left, right = _block(rows, row, columns, column, of_column is not None)
            index = load(LANE_INDEX, 0, LANES) + column
            a, b = _keep_best(a, left[0], right[0], index), _keep_best(b, left[1], right[1], index)
            c, d = _keep_best(c, left[2], right[2], index), _keep_best(d, left[3], right[3], index)
            if of_column is not None:
                _keep_best_row(of_column, column, left, row)
                _keep_best_row(of_column, column + LANES, right, row)
        of_row[row], of_row[row + 1] = largest(a), largest(b)
        of_row[row + 2], of_row[row + 3] = largest(c), largest(d)
