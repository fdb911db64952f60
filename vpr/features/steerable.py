"""A patch descriptor that can be turned afterwards, so that one stored copy serves any roll.

It holds the first harmonics of the gradient's direction, each summed under Hermite functions of the position.
Turning the patch only mixes these sums. The idea is that of kernel descriptors (Bursuc, Tolias and Jegou).
"""

import math
from functools import cache
from typing import Any

import numpy as np

from vpr.features.jit import float_kernel, inline
from vpr.features.simd import convert, floor, load, maximum, minimum, splat, store, total

DIMENSIONS = 64
LENGTH = 160  # Of a descriptor, none of whose parts exceeds ...
LIMIT = 63  # ... this.
TURNS = 18  # The angles that it can be turned by, evenly spaced.
_SIDE = 16
_ROW = _SIDE + 2
_PITCH = 32
_SIGMA = 3.4
_DEGREES = 5
# Five planes: the gradient's strength, and the cosine and sine of its direction and of twice that.
_HARMONICS, _ORDERS, _WEIGHTS = (0, 1, 1, 2, 2), (4, 4, 4, 3, 3), (2, 1, 1, 1, 1)
# Each part's plane, and its degrees down and across. The mean strength says little, and is left out.
_PARTS = np.array(
    [
        (plane, down, across)
        for plane, order in enumerate(_ORDERS)
        for down in range(order + 1)
        for across in range(order + 1 - down)
    ][1:]
)


def _hermite(x: np.ndarray) -> np.ndarray:
    """The orthonormal functions of each degree, in a new first axis."""
    functions = [np.exp(-(x**2) / 2), math.sqrt(2) * x * np.exp(-(x**2) / 2)]
    for n in range(2, _DEGREES):
        functions.append(math.sqrt(2 / n) * x * functions[-1] - math.sqrt((n - 1) / n) * functions[-2])
    return np.array(functions) / math.pi**0.25


_FUNCTIONS = _hermite((np.arange(_SIDE) - (_SIDE - 1) / 2) / _SIGMA).astype(np.float32)
_ACROSS = (_FUNCTIONS[_PARTS[:, 2]] * np.array(_WEIGHTS)[_PARTS[:, :1]]).astype(np.float32)
_SUMS = (_PARTS[:, 0] * _DEGREES + _PARTS[:, 1]) * _SIDE


@cache
def turns() -> np.ndarray:
    """`descriptors @ turns()[n]` describe the image turned anticlockwise by n steps."""
    y, x = np.mgrid[-6:6.1:0.5, -6:6.1:0.5].reshape(2, -1)
    planes, down, across = _PARTS.T
    harmonics = np.array(_HARMONICS)[planes]
    same = harmonics[:, None] == harmonics
    phases = (planes > 0) * (planes + 1) % 2 * math.pi / 2  # A sine is a cosine a quarter turn on.
    upright, matrices = _hermite(y)[down] * _hermite(x)[across], []
    for angle in -2 * math.pi / TURNS * np.arange(TURNS):
        cos, sin = math.cos(angle), math.sin(angle)
        turned = _hermite(sin * x + cos * y)[down] * _hermite(cos * x - sin * y)[across]
        mixing = same * np.cos(harmonics * angle - phases + phases[:, None])
        matrices.append(mixing * (upright @ turned.T) / 4)
    return np.array(matrices, np.float32)


def turned(descriptors: np.ndarray, steps: int) -> np.ndarray:
    if steps % TURNS == 0:
        return descriptors
    return _mixed(np.require(descriptors, None, ["C", "W"]), turns()[steps % TURNS])


@float_kernel
def _mixed(descriptors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose threads wait for each other a hundred times as long when the cores are busy."""
    out = np.empty_like(descriptors)
    for index in range(len(descriptors)):
        sums = splat(np.float32(0), DIMENSIONS)
        for k in range(DIMENSIONS):
            sums = sums + load(matrix, k * DIMENSIONS, DIMENSIONS) * descriptors[index, k]
        store(out, index * DIMENSIONS, _rounded(sums))
    return out


@inline
def _rounded(parts: Any) -> Any:
    return convert(convert(floor(maximum(minimum(parts, LIMIT), -LIMIT) + 0.5), np.int32), np.int8)


@float_kernel
def describe(pyramid: tuple[np.ndarray, ...], levels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    descriptors, parts = np.empty((len(centres), DIMENSIONS), np.int8), np.empty(DIMENSIONS, np.float32)
    patch, border = np.zeros(_ROW * _PITCH, np.float32), np.zeros((_ROW + 1, _PITCH), np.float32)
    planes = np.empty((len(_ORDERS), _SIDE * _SIDE), np.float32)
    sums = np.empty(len(_ORDERS) * _DEGREES * _SIDE, np.float32)
    for index in range(len(centres)):
        _crop(pyramid[levels[index]], centres[index, 0], centres[index, 1], border, patch)
        _fill_planes(patch, planes)
        for plane in range(len(planes)):
            a = b = c = d = e = splat(np.float32(0), _SIDE)
            for row in range(_SIDE // 2):  # The functions are even or odd, so two rows share a product.
                upper = load(planes, (plane * _SIDE + row) * _SIDE, _SIDE)
                lower = load(planes, ((plane + 1) * _SIDE - 1 - row) * _SIDE, _SIDE)
                even, odd = upper + lower, upper - lower
                a, b = a + even * _FUNCTIONS[0, row], b + odd * _FUNCTIONS[1, row]
                c, d = c + even * _FUNCTIONS[2, row], d + odd * _FUNCTIONS[3, row]
                e = e + even * _FUNCTIONS[4, row]
            for degree, summed in enumerate((a, b, c, d, e)):
                store(sums, (plane * _DEGREES + degree) * _SIDE, summed)
        squares = np.float32(1e-9)
        for k in range(DIMENSIONS):
            parts[k] = part = total(load(sums, _SUMS[k], _SIDE) * load(_ACROSS, k * _SIDE, _SIDE))
            squares += part * part
        for k in range(0, DIMENSIONS, _SIDE):
            scaled = load(parts, k, _SIDE) * (np.float32(LENGTH) / np.sqrt(squares))
            store(descriptors, index * DIMENSIONS + k, _rounded(scaled))
    return descriptors


@float_kernel
def _crop(image: np.ndarray, x: float, y: float, border: np.ndarray, patch: np.ndarray) -> None:
    """Interpolate the square around x, y. Beyond the image its edge is repeated, by way of `border`."""
    x, y = x - (_ROW - 1) / 2, y - (_ROW - 1) / 2
    left, top, (height, width) = math.floor(x), math.floor(y), image.shape
    across, down = np.float32(x - left), np.float32(y - top)
    if not (0 <= left < width - _ROW and 0 <= top < height - _ROW):
        for row in range(_ROW + 1):
            for column in range(_ROW + 1):
                at = min(max(top + row, 0), height - 1), min(max(left + column, 0), width - 1)
                border[row, column] = image[at]
        image, left, top, width = border, 0, 0, _PITCH
    for column in (0, _ROW - _SIDE):
        start, upper = top * width + left + column, splat(np.float32(0), _SIDE)
        for row in range(_ROW + 1):
            lower = load(image, start + row * width, _SIDE)
            lower = lower + (load(image, start + row * width + 1, _SIDE) - lower) * across
            if row:
                store(patch, (row - 1) * _PITCH + column, upper + (lower - upper) * down)
            upper = lower


@float_kernel
def _fill_planes(patch: np.ndarray, planes: np.ndarray) -> None:
    """Each sample counts by the root of its gradient, so that a few strong edges do not say it all."""
    for row in range(_SIDE):
        at = (row + 1) * _PITCH + 1
        store(planes, (_SIDE + row) * _SIDE, load(patch, at + 1, _SIDE) - load(patch, at - 1, _SIDE))
        store(
            planes,
            (2 * _SIDE + row) * _SIDE,
            load(patch, at + _PITCH, _SIDE) - load(patch, at - _PITCH, _SIDE),
        )
    flat, area = planes.reshape(-1), _SIDE * _SIDE
    for k in range(area):
        gx, gy = flat[area + k], flat[2 * area + k]
        squared = gx * gx + gy * gy + np.float32(1e-6)
        root = np.sqrt(np.sqrt(squared))
        twice = root / squared
        once = twice * root * root
        flat[k], flat[area + k], flat[2 * area + k] = root, gx * once, gy * once
        flat[3 * area + k], flat[4 * area + k] = (gx * gx - gy * gy) * twice, (gx + gx) * gy * twice
