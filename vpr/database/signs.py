"""Vectors as the signs of their components: a row for each vector, and again a column for each component.

Most of a query's length lies in a tenth of its components. The columns let a search read only those.
"""

import hashlib
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from vpr.database.vectors import SCALE_BYTES, four_apart, pack
from vpr.features.jit import inline, kernel
from vpr.features.simd import load, maximum, minimum, prefetch, splat, store

_GROUP = 64  # Rows that share a word of each column.
_BLOCK = 256  # Groups whose words of one column lie together.
_TOGETHER = 8  # Columns that are counted at once.
_LANES = 4
_TO_SIGN = (1 << np.arange(15, -1, -1)).astype(np.int16)  # Times one of these, a bit becomes the sign.
_STRONGEST = 1536  # About this many of a query's components are read from the columns.
_HEEDED = 0.55  # Of them all. A small one's sign is mostly noise, and would count as much as a large one's.


def signs_of(packed: np.ndarray) -> np.ndarray:
    return _words(_rotated(packed) > 0)


class Probe(NamedTuple):
    """A query's signs, and which of them count."""

    signs: np.ndarray
    heeded: np.ndarray
    strongest: np.ndarray  # A subset of those ...
    components: np.ndarray  # ... and the same as a list.

    @classmethod
    def of(cls, query: np.ndarray) -> "Probe":
        turned = _rotated(pack(query[None]))[0]
        sizes = np.abs(turned)
        sigma = (np.pi / 2) ** 0.5 * sizes.sum(dtype=np.int32) / len(sizes)
        shares = _HEEDED, min(_HEEDED, _STRONGEST / len(sizes))
        heeded, strongest = (sizes > int(sigma * NormalDist().inv_cdf(1 - share / 2)) for share in shares)
        components = np.flatnonzero(strongest)
        whole = min(len(components), 2 * _STRONGEST) // _TOGETHER * _TOGETHER
        strongest[components[whole:]] = False
        return cls(_words(turned > 0), _words(heeded), _words(strongest), components[:whole])


class SignColumns:
    """The transpose of a table of signs, brought up to date only when a search needs it."""

    def __init__(self, room: int, words: int) -> None:
        self._bits = np.empty((-(-room // (_GROUP * _BLOCK)), 64 * words, _BLOCK), np.int64)
        self._is_current = np.zeros(-(-room // _GROUP), bool)

    def outdate(self, start: int, stop: int) -> None:
        """These rows have changed."""
        self._is_current[start // _GROUP : -(-stop // _GROUP)] = False

    def disagreements(self, probe: Probe, rows: np.ndarray) -> np.ndarray:
        """For every row of the table, on the probe's strongest components."""
        groups = len(rows) // _GROUP
        for group in np.flatnonzero(~self._is_current[:groups]).tolist():
            _transpose(
                rows[_GROUP * group : _GROUP * (group + 1)], self._bits[group // _BLOCK], group % _BLOCK
            )
        self._is_current[:groups] = True
        counts, rest = np.empty(len(rows), np.int16), np.arange(_GROUP * groups, len(rows))
        _count_columns(self._bits, probe.components, probe.signs, counts[: _GROUP * groups])
        counts[_GROUP * groups :] = disagreements(probe.signs, probe.strongest, rows, rest)
        return counts


def _words(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little").view("<i8")


@cache
def _flips(dimension: int) -> np.ndarray:
    # A hash and not numpy's generator, whose stream may change between versions.
    coins = np.frombuffer(hashlib.shake_128(b"flips").digest(dimension), np.uint8)
    return np.where(coins < 128, -1, 1).astype(np.int8)


def _rotated(packed: np.ndarray) -> np.ndarray:
    """Packed rows under a fixed random rotation, as int16 rows of no particular scale, in whole words.

    A VLAD's own signs say little: a third of its components are zero, and a few are large.
    """
    flips = _flips(packed.shape[-1] - SCALE_BYTES)
    turned = np.zeros((*packed.shape[:-1], -(-len(flips) // 64) * 64), np.int16)
    np.multiply(packed[..., :-SCALE_BYTES], flips, out=turned[..., : len(flips)])
    _hadamard(turned.reshape(-1, turned.shape[-1]))
    return turned


@kernel
def _hadamard(rows: np.ndarray) -> None:
    """Mixes each component with 63 distant ones. Bytes grow by 64 times at most, which int16 holds."""
    for row in range(len(rows)):
        for stage in range(6):
            half = rows.shape[1] // 64 << stage
            for start in range(0, rows.shape[1], 2 * half):
                left, right = rows[row, start : start + half], rows[row, start + half : start + 2 * half]
                for column in range(half):
                    left[column], right[column] = left[column] + right[column], left[column] - right[column]


def _population(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_ones: Any = intrinsic(_population)


@kernel
def disagreements(query: np.ndarray, heeded: np.ndarray, rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """The Hamming distance of each of `rows[picks]`, over the `heeded` bits."""
    totals = np.empty(len(picks), np.int64)
    for position in range((len(picks) + 3) // 4):
        i, j, k, m = four_apart(position, len(picks))
        first, second, third, fourth = picks[i], picks[j], picks[k], picks[m]
        a = b = c = d = 0
        for word in range(len(query)):
            bits, mask = query[word], heeded[word]
            a += _ones((rows[first, word] ^ bits) & mask)
            b += _ones((rows[second, word] ^ bits) & mask)
            c += _ones((rows[third, word] ^ bits) & mask)
            d += _ones((rows[fourth, word] ^ bits) & mask)
        totals[i], totals[j], totals[k], totals[m] = a, b, c, d
    return totals


@kernel
def _transpose(rows: np.ndarray, block: np.ndarray, group: int) -> None:
    """Each square of 64 by 64 bits swaps its off-diagonal quarters, then those of each quarter, and so on."""
    work, span, low = rows.copy(), 32, (1 << 32) - 1
    while span:
        for row in range(_GROUP):
            upper, lower = work[row], work[row | span]
            for word in range(0 if row & span else len(upper)):
                swapped = (upper[word] >> span ^ lower[word]) & low
                upper[word] ^= swapped << span
                lower[word] ^= swapped
        span >>= 1
        low ^= low << span
    for word in range(work.shape[1]):
        for bit in range(64):
            block[64 * word + bit, group] = work[bit, word]


@inline
def _added(total: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """The sum of three bits in every position, and the carry."""
    odd = first ^ second
    return total ^ odd, first & second | total & odd


@inline
def _add_four(
    ones: Any, twos: Any, block: np.ndarray, starts: np.ndarray, flips: np.ndarray, first: int, group: int
) -> tuple[Any, Any, Any]:
    i, j, k, m = np.uintp(first), np.uintp(first + 1), np.uintp(first + 2), np.uintp(first + 3)
    a, b = (
        load(block, starts[i] + group, _LANES) ^ flips[i],
        load(block, starts[j] + group, _LANES) ^ flips[j],
    )
    c, d = (
        load(block, starts[k] + group, _LANES) ^ flips[k],
        load(block, starts[m] + group, _LANES) ^ flips[m],
    )
    ones, left = _added(ones, a, b)
    ones, right = _added(ones, c, d)
    twos, fours = _added(twos, left, right)
    return ones, twos, fours


@kernel
def _count_columns(bits: np.ndarray, components: np.ndarray, signs: np.ndarray, counts: np.ndarray) -> None:
    """All rows count at once, with a plane for each binary digit of their totals (Harley and Seal)."""
    digits = 3
    while len(components) >> digits:
        digits += 1
    starts, flips = np.empty(len(components), np.int64), np.empty(len(components), np.int64)
    for i, component in enumerate(components):
        starts[i], flips[i] = component * _BLOCK, -(signs[component >> 6] >> (component & 63) & 1)
    planes = np.empty(digits * _BLOCK, np.int64)
    for first in range(0, len(counts) // _GROUP, _BLOCK):
        block, groups = bits[first // _BLOCK], min(_BLOCK, len(counts) // _GROUP - first)
        for at in range(0, len(planes), _LANES):
            store(planes, at, splat(np.int64(0), _LANES))
        for i in range(0, len(components), _TOGETHER):
            for group in range(0, groups, _LANES):
                for column in range(_TOGETHER // 2):  # Each line of the next columns, once.
                    ahead = min(i + _TOGETHER + column + group % 8, len(starts) - 1)
                    prefetch(block, starts[np.uintp(ahead)] + group)
                ones, twos = load(planes, group, _LANES), load(planes, _BLOCK + group, _LANES)
                ones, twos, left = _add_four(ones, twos, block, starts, flips, i, group)
                ones, twos, right = _add_four(ones, twos, block, starts, flips, i + 4, group)
                fours, carry = _added(load(planes, 2 * _BLOCK + group, _LANES), left, right)
                store(planes, group, ones)
                store(planes, _BLOCK + group, twos)
                store(planes, 2 * _BLOCK + group, fours)
                for at in range(3 * _BLOCK + group, len(planes), _BLOCK):
                    plane = load(planes, at, _LANES)
                    store(planes, at, plane ^ carry)
                    carry = carry & plane
        for part in range(4 * groups):
            totals = splat(np.int16(0), 16)
            for at in range(len(planes) - _BLOCK + part // 4, -1, -_BLOCK):
                signed = load(_TO_SIGN, 0, 16) * np.int16(planes[np.uintp(at)] >> 16 * (part % 4))
                totals = totals + totals - maximum(minimum(signed, 0), -1)
            store(counts, first * _GROUP + 16 * part, totals)
