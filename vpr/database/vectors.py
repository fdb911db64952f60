"""Vectors as they are kept: each row is its int8 components, then the four bytes of its float32 scale."""

import numpy as np

from vpr.features.jit import inline, kernel
from vpr.features.products import ROW_BLOCK, multiply, pack_columns, round_to_bytes
from vpr.features.simd import LANES, dot4, load, maximum, minimum, splat, total

SCALE_BYTES = 4
_BYTES = 4 * LANES
SUM_UNIT = 2.0**-36  # Ten million unit vectors add up in int64 without overflow.


def pack(vectors: np.ndarray) -> np.ndarray:
    packed = np.empty((len(vectors), vectors.shape[1] + SCALE_BYTES), np.int8)
    scales = np.array([*map(round_to_bytes, vectors, packed)], np.float32)
    packed[:, -SCALE_BYTES:] = scales[:, None].view(np.int8)
    return packed


def _scales(packed: np.ndarray) -> np.ndarray:
    return packed[..., -SCALE_BYTES:].copy().view(np.float32)


def unpack(packed: np.ndarray) -> np.ndarray:
    return packed[..., :-SCALE_BYTES] * _scales(packed)


def in_sum_units(row: np.ndarray) -> np.ndarray:
    """A row as integers, whose sum is exact whatever was added and removed on the way."""
    return row[:-SCALE_BYTES].astype(np.int64) * round(float(_scales(row)[0]) / SUM_UNIT)


def rows_of(places: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the rows of places x tiles x columns as one table, and the numbers of those in `slots`."""
    tiles = places.shape[1]
    picks = slots if tiles == 1 else (slots[:, None] * tiles + np.arange(tiles)).ravel()
    return places.reshape(-1, places.shape[2]), picks


def best_products(query: np.ndarray, places: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The largest dot product among the packed rows of each of `places[slots]`."""
    magnitudes = np.abs(query)
    # The finest step at which the query fits int16 and no sum of products can overflow int32.
    step = max(float(magnitudes.max()) / 32767, float(magnitudes.sum()) * 2 * 127 / 2**31, 1e-30)
    rows, picks = rows_of(places, slots)
    products = _products(np.rint(query / step).astype(np.int16), rows, picks).astype(np.float32)
    products *= _scales(rows[picks, -SCALE_BYTES:])[:, 0] * np.float32(step)
    return products if places.shape[1] == 1 else products.reshape(-1, places.shape[1]).max(axis=1)


def mutual_products(packed: np.ndarray) -> np.ndarray:
    """The dot products of packed rows with each other."""
    scales = _scales(packed)
    gram = np.empty((len(packed), len(packed)), np.float32)
    _fill_gram(np.ascontiguousarray(packed), gram)
    return gram * scales * scales.T


@kernel
def _fill_gram(rows: np.ndarray, gram: np.ndarray) -> None:
    """`dot4` wants one side positive, so that side's signs move to the other."""
    width, length = rows.shape[1], rows.shape[1] - SCALE_BYTES
    whole = length - length % _BYTES
    for i in range(len(rows)):
        for position in range(i // 4 + 1):
            others = four_apart(position, i + 1)
            a = b = c = d = splat(np.int32(0), LANES)
            for at in range(0, whole, _BYTES):
                own = load(rows, i * width + at, _BYTES)
                flip = maximum(minimum(own, 0), -1)
                size = (own ^ flip) - flip
                a = dot4(a, size, (load(rows, others[0] * width + at, _BYTES) ^ flip) - flip)
                b = dot4(b, size, (load(rows, others[1] * width + at, _BYTES) ^ flip) - flip)
                c = dot4(c, size, (load(rows, others[2] * width + at, _BYTES) ^ flip) - flip)
                d = dot4(d, size, (load(rows, others[3] * width + at, _BYTES) ^ flip) - flip)
            for k, sums in enumerate((a, b, c, d)):
                product = total(sums)
                for at in range(whole, length):
                    product += rows[i, at] * rows[others[k], at]
                gram[i, others[k]] = gram[others[k], i] = product


class BulkProduct:
    """The dot products of many packed rows with fixed ones, in bytes, at a third of the cost in floats."""

    _STRIPE = 512  # Components at a time, so that the fixed rows stay in the cache.

    def __init__(self, fixed: np.ndarray) -> None:
        self._scales = _scales(fixed).T
        # `multiply` takes bytes from 0 to 127, so rows are halved and raised by 64. The bias undoes that.
        self._stripes = [pack_columns(part, -63.75 * part.sum(axis=1)) for part in self._split(fixed, 0)]

    def _split(self, packed: np.ndarray, spare_rows: int) -> list[np.ndarray]:
        values = np.pad(packed[:, :-SCALE_BYTES], [(0, spare_rows), (0, -packed.shape[1] % 4)])
        return np.split(values, range(self._STRIPE, values.shape[1], self._STRIPE), axis=1)

    def __call__(self, packed: np.ndarray) -> np.ndarray:
        parts = self._split(packed, -len(packed) % ROW_BLOCK)
        products = np.empty((len(parts[0]), len(self._stripes[0].bias)), np.int32)
        totals = np.zeros_like(products)
        for part, stripe in zip(parts, self._stripes, strict=True):
            multiply(((part >> 1) + np.int8(64)).view(np.int32), stripe, products)
            totals += products
        return (
            totals[: len(packed), : self._scales.size].astype(np.float32)
            * (2 * _scales(packed))
            * self._scales
        )


@inline
def four_apart(position: int, count: int) -> tuple[int, int, int, int]:
    """The kernels wait on memory, which delivers four distant rows at once twice as fast as one."""
    quarter, last = (count + 3) // 4, count - 1
    return (
        position,
        min(position + quarter, last),
        min(position + 2 * quarter, last),
        min(position + 3 * quarter, last),
    )


@kernel
def _products(query: np.ndarray, rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    totals = np.empty(len(picks), np.int32)
    for position in range((len(picks) + 3) // 4):
        i, j, k, m = four_apart(position, len(picks))
        first, second, third, fourth = picks[i], picks[j], picks[k], picks[m]
        a = b = c = d = np.int32(0)
        for column in range(len(query)):
            factor = np.int32(query[column])
            a, b = np.int32(a + factor * rows[first, column]), np.int32(b + factor * rows[second, column])
            c, d = np.int32(c + factor * rows[third, column]), np.int32(d + factor * rows[fourth, column])
        totals[i], totals[j], totals[k], totals[m] = a, b, c, d
    return totals
