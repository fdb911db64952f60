"""Vectors as they are kept: each row is its int8 components, then the four bytes of its float32 scale."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

SCALE_BYTES = 4
SUM_UNIT = 2.0**-36  # Ten million unit vectors add up in int64 without overflow.


def pack(vectors: np.ndarray) -> np.ndarray:
    scales = np.abs(vectors).max(axis=1, keepdims=True) / np.float32(127)
    values = np.rint(vectors / np.maximum(scales, np.float32(1e-30))).astype(np.int8)
    return np.concatenate([values, scales.view(np.int8)], axis=1)


def _scales(packed: np.ndarray) -> np.ndarray:
    return packed[..., -SCALE_BYTES:].copy().view(np.float32)


def unpack(packed: np.ndarray) -> np.ndarray:
    return packed[..., :-SCALE_BYTES] * _scales(packed)


def in_sum_units(row: np.ndarray) -> np.ndarray:
    """A row as integers, whose sum is exact whatever was added and removed on the way."""
    return row[:-SCALE_BYTES].astype(np.int64) * round(float(_scales(row)[0]) / SUM_UNIT)


def bit_words(flags: np.ndarray) -> np.ndarray:
    """Booleans along the last axis, as uint64 words."""
    bits = np.packbits(flags, axis=-1)
    words = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // 8) * 8), np.uint8)
    words[..., : bits.shape[-1]] = bits
    return words.view(np.uint64)


def signs(packed: np.ndarray) -> np.ndarray:
    return bit_words(packed[..., :-SCALE_BYTES] > 0)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def best_products(query: np.ndarray, places: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The largest dot product among the packed rows of each of `places[slots]`."""
    best = np.full(len(slots), -np.inf, np.float32)
    for position, slot in enumerate(slots):
        for tile in range(places.shape[1]):
            row = places[slot, tile]
            total = np.float32(0)
            for column in range(len(query)):
                total += query[column] * np.float32(row[column])
            best[position] = max(best[position], total * row[len(query) :].view(np.float32)[0])
    return best


@intrinsic
def _count_ones(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@njit(cache=True, nogil=True)
def fewest_disagreements(
    query: np.ndarray, heeded: np.ndarray, places: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """The smallest Hamming distance, over the `heeded` bits, among the rows of each of `places[slots]`."""
    fewest = np.full(len(slots), 64 * len(query), np.int32)
    for position, slot in enumerate(slots):
        for tile in range(places.shape[1]):
            row = places[slot, tile]
            total = 0
            for word in range(len(query)):
                total += _count_ones((row[word] ^ query[word]) & heeded[word])  # type: ignore[call-arg]
            fewest[position] = min(fewest[position], total)
    return fewest
