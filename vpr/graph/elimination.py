"""Linear least squares over twists in the map's frame, by eliminating one pose at a time.

Every edge measures the difference of two twists, so moving all poses together costs nothing. That gives each
pivot as a sum over its ties. A general solver gets it by subtraction, which fails on long chains.
Blocks are 6x6, stored flat. Inside, each twist is taken about its own pose, where its numbers are small.
"""

from collections.abc import Callable

import numpy as np

from vpr.features.jit import float_kernel, inline, kernel
from vpr.graph.ordering import Pattern


class Elimination:
    """Edge e says that `jacobians[e] @ (second twist - first twist)` has unit variance. -1 is the ground."""

    def __init__(
        self,
        pattern: Pattern,
        centres: np.ndarray,
        ends: np.ndarray,
        jacobians: np.ndarray,
        zeros: Callable[[tuple[int, int]], np.ndarray] = np.zeros,
    ) -> None:
        self._pattern, self._ranks = pattern, np.append(pattern.ranks, -1)
        self._ends, self._jacobians = self._ranks[ends], jacobians.reshape(-1, 36)
        self._centres = np.empty((len(centres), 3))
        self._centres[pattern.ranks] = centres
        ties, pivots = np.split(zeros((len(pattern.later) + len(centres), 36)), [len(pattern.later)])
        self._factor = pattern.starts, pattern.later, self._centres, ties, pivots
        _assemble(self._ends, self._jacobians, *self._factor)
        _eliminate(*self._factor, np.empty((np.diff(pattern.starts).max(initial=0) + 1, 36)))

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """The twists that bring the edges nearest their targets. The last is the ground's."""
        return _solve(self._ends, self._jacobians, np.ascontiguousarray(targets), *self._factor)[self._ranks]

    def covariances(self, ends: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of the sum of `rows @ (second twist - first twist)` over each group. Groups come in order."""
        totals, scratch = np.zeros((groups[-1] + 1, 36)), np.zeros((len(self._centres), 36))
        _covariances(self._ranks[ends], rows.reshape(-1, 36), groups, *self._factor, scratch, totals)
        return totals.reshape(-1, 6, 6)


@inline
def _add_product(out: np.ndarray, at: int, left: np.ndarray, i: int, right: np.ndarray, j: int) -> None:
    """out[at] += left[i].T @ right[j]"""
    for row in range(6):
        a, b, c = left[i, row], left[i, 6 + row], left[i, 12 + row]
        d, e, f = left[i, 18 + row], left[i, 24 + row], left[i, 30 + row]
        for k in range(6):
            out[at, 6 * row + k] += (a * right[j, k] + b * right[j, 6 + k] + c * right[j, 12 + k]) + (
                d * right[j, 18 + k] + e * right[j, 24 + k] + f * right[j, 30 + k]
            )


@inline
def _add_shifted(out: np.ndarray, at: int, rows: np.ndarray, i: int, x: float, y: float, z: float) -> None:
    """Add rows that multiply a twist about some point, changed for a twist about that point plus x y z."""
    for row in range(0, 36, 6):
        a, b, c = rows[i, row], rows[i, row + 1], rows[i, row + 2]
        out[at, row] += a
        out[at, row + 1] += b
        out[at, row + 2] += c
        out[at, row + 3] += rows[i, row + 3] + (b * z - c * y)
        out[at, row + 4] += rows[i, row + 4] + (c * x - a * z)
        out[at, row + 5] += rows[i, row + 5] + (a * y - b * x)


@inline
def _clear(blocks: np.ndarray, at: int) -> None:
    for k in range(36):
        blocks[at, k] = 0.0


@inline
def _invert(blocks: np.ndarray, at: int) -> None:
    """In place, of the symmetric part. It is positive definite, so Gauss-Jordan needs no pivoting."""
    for row in range(6):
        for k in range(row):
            mean = (blocks[at, 6 * row + k] + blocks[at, 6 * k + row]) / 2
            blocks[at, 6 * row + k] = blocks[at, 6 * k + row] = mean
    for pivot in range(6):
        scale = 1 / blocks[at, 7 * pivot]
        blocks[at, 7 * pivot] = 1.0
        for k in range(6):
            blocks[at, 6 * pivot + k] *= scale
        for row in range(6):
            if row != pivot:
                share = blocks[at, 6 * row + pivot]
                blocks[at, 6 * row + pivot] = 0.0
                for k in range(6):
                    blocks[at, 6 * row + k] -= share * blocks[at, 6 * pivot + k]


@float_kernel
def _assemble(
    ends: np.ndarray,
    jacobians: np.ndarray,
    starts: np.ndarray,
    later: np.ndarray,
    centres: np.ndarray,
    ties: np.ndarray,
    grounds: np.ndarray,
) -> None:
    local = np.empty((2, 36))
    for edge in range(len(ends)):
        low, high = min(ends[edge, 0], ends[edge, 1]), max(ends[edge, 0], ends[edge, 1])
        if low == high:
            continue
        for side in range(2):
            variable = high if side or low < 0 else low
            _clear(local, side)
            x, y, z = centres[variable, 0], centres[variable, 1], centres[variable, 2]
            _add_shifted(local, side, jacobians, edge, x, y, z)
        at = high if low < 0 else starts[low]
        while low >= 0 and later[at] != high:
            at += 1
        _add_product(grounds if low < 0 else ties, at, local, 0, local, 1)


@float_kernel
def _eliminate(
    starts: np.ndarray,
    later: np.ndarray,
    centres: np.ndarray,
    ties: np.ndarray,
    pivots: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Ties to the ground become inverse pivots. Ties become the shares of the later twists in each twist."""
    single = np.empty((2, 36))
    for variable in range(len(pivots)):
        first, last = starts[variable], starts[variable + 1]
        for k in range(36):
            single[0, k] = pivots[variable, k]
        x, y, z = centres[variable, 0], centres[variable, 1], centres[variable, 2]
        for at in range(first, last):
            other = later[at]
            offset = x - centres[other, 0], y - centres[other, 1], z - centres[other, 2]
            _add_shifted(pivots, variable, ties, at, offset[0], offset[1], offset[2])
        _invert(pivots, variable)
        for at in range(first, last):
            for k in range(36):
                scratch[at - first, k], ties[at, k] = ties[at, k], 0.0
            _add_product(ties, at, pivots, variable, scratch, at - first)
        for at in range(first, last):
            other = later[at]
            _clear(single, 1)
            _add_product(single, 1, ties, at, single, 0)
            offset = centres[other, 0] - x, centres[other, 1] - y, centres[other, 2] - z
            _add_shifted(pivots, other, single, 1, offset[0], offset[1], offset[2])
            into = starts[other]
            for further in range(at + 1, last):
                while later[into] != later[further]:
                    into += 1
                _add_product(ties, into, scratch, at - first, ties, further)


@inline
def _add_cross(twists: np.ndarray, at: int, source: int, x: float, y: float, z: float) -> None:
    """To one half of a twist or a force, add x y z crossed with the other half, which begins at `source`."""
    a, b, c = twists[at, source], twists[at, source + 1], twists[at, source + 2]
    twists[at, 3 - source] += y * c - z * b
    twists[at, 4 - source] += z * a - x * c
    twists[at, 5 - source] += x * b - y * a


@kernel
def _solve(
    ends: np.ndarray,
    jacobians: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    later: np.ndarray,
    centres: np.ndarray,
    shares: np.ndarray,
    pivots: np.ndarray,
) -> np.ndarray:
    count = len(pivots)
    forces, twists = np.zeros((count + 1, 6)), np.zeros((count + 1, 6))
    for edge in range(len(ends)):
        for k in range(6):
            force = 0.0
            for row in range(6):
                force += jacobians[edge, 6 * row + k] * targets[edge, row]
            forces[ends[edge, 0], k] -= force
            forces[ends[edge, 1], k] += force
    for variable in range(count):
        _add_cross(forces, variable, 0, -centres[variable, 0], -centres[variable, 1], -centres[variable, 2])
    for variable in range(count):
        for at in range(starts[variable], starts[variable + 1]):
            for k in range(6):
                force = 0.0
                for row in range(6):
                    force += shares[at, 6 * row + k] * forces[variable, row]
                forces[later[at], k] += force
    for variable in range(count - 1, -1, -1):
        for row in range(6):
            total = 0.0
            for k in range(6):
                total += pivots[variable, 6 * row + k] * forces[variable, k]
            for at in range(starts[variable], starts[variable + 1]):
                for k in range(6):
                    total += shares[at, 6 * row + k] * twists[later[at], k]
            twists[variable, row] = total
    for variable in range(count):
        _add_cross(twists, variable, 3, centres[variable, 0], centres[variable, 1], centres[variable, 2])
    return twists


@float_kernel
def _covariances(
    ends: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    later: np.ndarray,
    centres: np.ndarray,
    shares: np.ndarray,
    pivots: np.ndarray,
    forces: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Only the variables above a group's ends in the elimination tree feel its forces."""
    single, stack = np.empty((1, 36)), np.empty(len(pivots), np.int64)
    seen, top = np.zeros(len(pivots), np.bool_), len(pivots)
    for edge in range(len(ends)):
        for side in range(2):
            variable, length = ends[edge, side], 0
            if variable >= 0:
                _clear(single, 0)
                x, y, z = centres[variable, 0], centres[variable, 1], centres[variable, 2]
                _add_shifted(single, 0, rows, edge, x, y, z)
                for k in range(36):
                    forces[variable, k] += (2 * side - 1) * single[0, 6 * (k % 6) + k // 6]
            while variable >= 0 and not seen[variable]:
                stack[length], seen[variable] = variable, True
                length += 1
                variable = later[starts[variable]] if starts[variable] < starts[variable + 1] else -1
            for below in range(length - 1, -1, -1):  # Each path goes before those that it leads into.
                top -= 1
                stack[top] = stack[below]
        if edge + 1 < len(ends) and groups[edge + 1] == groups[edge]:
            continue
        while top < len(pivots):
            variable = stack[top]
            _clear(single, 0)
            _add_product(single, 0, pivots, variable, forces, variable)
            _add_product(totals, groups[edge], forces, variable, single, 0)
            for at in range(starts[variable], starts[variable + 1]):
                _add_product(forces, later[at], shares, at, forces, variable)
            _clear(forces, variable)
            seen[variable], top = False, top + 1
