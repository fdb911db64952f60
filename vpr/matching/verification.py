"""Testing an alignment: one flow is fitted to it, and all that this flow puts in both views is looked at."""

import math
from typing import NamedTuple

import numpy as np

from vpr.features.jit import float_kernel
from vpr.features.landmarks import LENGTH, Landmarks
from vpr.features.products import INDEX_BITS, INDEX_MASK
from vpr.features.simd import convert, load, total
from vpr.matching.alignment import Alignment, Matcher

_ACROSS, _DOWN = 2, 1  # Cells by which a landmark may miss the flow. Parallax is mostly sideways.
_WIDTHS = (4.0, 3.0, 2.0, 1.5)  # Of the robust weight in each round of the fit, in cells.
_STIFFNESS = 2.0  # Square cells. Keeps the flow of a few adjacent matches near a plain shift.
_FOUND = 6.0  # Square cells.
_BINS = 64


class Verification(NamedTuple):
    # Of the matches that follow the flow:
    width: float = 0.0  # Their spread across, over that of all that is in both views.
    height: float = 0.0  # Their spread down, over the image's height.
    zoom: float = 0.0  # The size of the log of their scale.
    peak_cosine: float = 0.0  # The ninth decile among all supported matches.
    # Of the landmarks in both views:
    median_cosine: float = 0.0  # With what lies where the flow puts them.
    found: float = 0.0  # The share whose most similar landmark lies there ...
    shortfall: float = 0.0  # ... and by how much that place falls short of it, on average.


def verify(matcher: Matcher, place: Landmarks | None, alignment: Alignment) -> Verification:
    if place is None or not alignment.agreement:
        return Verification()
    place, query = place.thinned(), matcher.landmarks
    views = place.descriptors, place.cells, query.descriptors, query.cells, matcher.textured
    return Verification(*_verify(*views, query.grid.shape[1], alignment.nearest, alignment.support))


@float_kernel
def _verify(
    place: np.ndarray,
    place_cells: np.ndarray,
    query: np.ndarray,
    query_cells: np.ndarray,
    textured: np.ndarray,
    columns: int,
    nearest: np.ndarray,
    support: np.ndarray,
) -> tuple[float, ...]:
    rows = len(query) // columns
    matches, count = np.empty((5, len(place)), np.float32), 0  # x, y, the shift in each, and support.
    supported, expected = np.zeros(_BINS), np.zeros(_BINS)  # Histograms of cosines.
    for i in range(len(place)):
        if support[i] > 0:
            for axis in range(2):
                matches[axis, count] = place_cells[axis, i]
                matches[2 + axis, count] = query_cells[axis, nearest[i] & INDEX_MASK] - place_cells[axis, i]
            matches[4, count] = support[i]
            supported[_bin(nearest[i] >> INDEX_BITS)] += 1
            count += 1
    (xx, xy, x0, yx, yy, y0), width, height = _fit_flow(matches, count)

    seen = found = shortfall = xs = squares = 0
    for i in range(len(place)):
        x = (1 + xx) * place_cells[0, i] + xy * place_cells[1, i] + x0
        y = yx * place_cells[0, i] + (1 + yy) * place_cells[1, i] + y0
        column, row = math.floor(x + 0.5) + columns // 2, math.floor(y + 0.5) + rows // 2
        j, best = nearest[i] & INDEX_MASK, nearest[i] >> INDEX_BITS
        if not (best > 0 and 0 <= column < columns and 0 <= row < rows and textured[row * columns + column]):
            continue
        across, down, there = query_cells[0, j] - x, query_cells[1, j] - y, best
        if abs(across) > _ACROSS + 0.5 or abs(down) > _DOWN + 0.5:
            there = _best_around(place[i], query, columns, row, column)
        expected[_bin(there)] += 1
        seen, found, shortfall = (
            seen + 1,
            found + (_distance(across, down) < _FOUND),
            shortfall + best - there,
        )
        xs, squares = xs + place_cells[0, i], squares + place_cells[0, i] ** 2
    share = 1 / max(seen, 1)
    return (
        width / (math.sqrt(max(squares * share - (xs * share) ** 2, 0)) + 1),
        height / rows,
        abs(math.log(max(abs((1 + xx) * (1 + yy) - xy * yx), 0.05))) / 2,
        _quantile(supported, 0.9),
        _quantile(expected, 0.5),
        found * share,
        shortfall * share / LENGTH**2,
    )


@float_kernel
def _distance(across: float, down: float) -> float:
    """Squared, in cells."""
    return 0.5 * across * across + down * down


@float_kernel
def _bin(product: int) -> int:
    return min(_BINS * product // LENGTH**2, _BINS - 1)


@float_kernel
def _quantile(histogram: np.ndarray, share: float) -> float:
    left = 0.0
    for count in histogram:
        left += share * count
    for index in range(_BINS):
        if 0 < left <= histogram[index]:
            return (index + left / histogram[index]) / _BINS
        left -= histogram[index]
    return 0.0


@float_kernel
def _best_around(landmark: np.ndarray, query: np.ndarray, columns: int, row: int, column: int) -> int:
    best = np.int32(0)
    for y in range(max(row - _DOWN, 0), min(row + _DOWN + 1, len(query) // columns)):
        for x in range(max(column - _ACROSS, 0), min(column + _ACROSS + 1, columns)):
            product, other = np.int32(0), query[y * columns + x]
            for start in range(0, len(landmark), 16):
                product += total(
                    convert(load(landmark, start, 16), np.int32) * convert(load(other, start, 16), np.int32)
                )
            best = max(best, product)
    return int(best)


@float_kernel
def _fit_flow(matches: np.ndarray, count: int) -> tuple[tuple[float, ...], float, float]:
    """The affine shift, row by row, and the spread across and down of the matches that follow it."""
    xs, ys, dxs, dys, support = matches[0], matches[1], matches[2], matches[3], matches[4]
    xx = xy = x0 = yx = yy = y0 = most = 0.0
    for i in range(0, count, 1 + count // 48):  # Start from the commonest shift.
        votes = np.float32(0)
        for j in range(count):
            votes += support[j] * ((abs(dxs[j] - dxs[i]) <= 3) & (abs(dys[j] - dys[i]) <= 2))
        if votes > most:
            most, x0, y0 = float(votes), dxs[i], dys[i]
    across = down = 0.0
    for width in _WIDTHS:
        n = sx = sy = su = sv = sxx = sxy = syy = sxu = syu = sxv = syv = 0.0
        for i in range(count):
            x, y, u, v = xs[i], ys[i], dxs[i], dys[i]
            w = (
                support[i]
                / (1 + _distance(u - xx * x - xy * y - x0, v - yx * x - yy * y - y0) / width**2) ** 2
            )
            n, sx, sy, su, sv = n + w, sx + w * x, sy + w * y, su + w * u, sv + w * v
            sxx, sxy, syy = sxx + w * x * x, sxy + w * x * y, syy + w * y * y
            sxu, syu, sxv, syv = sxu + w * x * u, syu + w * y * u, sxv + w * x * v, syv + w * y * v
        x, y, u, v = sx / n, sy / n, su / n, sv / n
        across, down, both = max(sxx / n - x * x, 0), max(syy / n - y * y, 0), sxy / n - x * y
        a, d = across + _STIFFNESS, down + _STIFFNESS
        xu, yu, xv, yv = sxu / n - x * u, syu / n - y * u, sxv / n - x * v, syv / n - y * v
        scale = 1 / (a * d - both * both)
        xx, xy = scale * (d * xu - both * yu), scale * (a * yu - both * xu)
        yx, yy = scale * (d * xv - both * yv), scale * (a * yv - both * xv)
        x0, y0 = u - xx * x - xy * y, v - yx * x - yy * y
    return (xx, xy, x0, yx, yy, y0), math.sqrt(across), math.sqrt(down)
