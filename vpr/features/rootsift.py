"""Dense upright RootSIFT with a flat window, as in the DenseVLAD recipe, one row of descriptors at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from vpr.features import simd
from vpr.features.jit import inline, kernel
from vpr.features.simd import convert, load, maximum, minimum, splat, store, total

DIMENSIONS = 128
BYTE_SCALE = 254  # A unit descriptor times this fits the seven bits that `dot4` takes.
_WINDOW_SIZE = 1.5
_ORIENTATIONS = np.array([0, 1, 2, 3, 4, -3, -2, -1], np.float32)
f32 = np.float32


class Scale(NamedTuple):
    """Pooled gradients for one bin size. A descriptor is 4x4 of these cells, `stride` cells apart."""

    cells: np.ndarray  # float32, rows x columns x 8 orientations.
    stride: int
    weights: np.ndarray  # The window's mean over each of the 16 bins.
    min_mass: float  # A descriptor that sums to less has too little contrast.
    rows: int  # Of descriptors.
    columns: int
    first: float  # The centre of the first descriptor, in pixels along either axis.
    step: int


def pool(grey: np.ndarray, size: int, step: int, margin: int, min_contrast: float) -> Scale:
    """`grey` is uint8. The grid starts `margin` pixels in; `step` divides the bin size."""
    stride = size // step
    cells = _pool_gradients(_smoothed(grey, _gaussian(size)), step, stride, margin)
    rows, columns = (max(0, length - 3 * stride) for length in cells.shape[:2])
    min_mass = min_contrast * (3 * size + 1) ** 2
    return Scale(cells, stride, _window(size), min_mass, rows, columns, margin + 1.5 * size, step)


@cache
def _window(size: int) -> np.ndarray:
    distance = np.arange(1 - size, size) - size * (np.arange(4)[:, None] - 1.5)
    means = np.exp(-0.5 * (distance / (size * _WINDOW_SIZE)) ** 2).mean(axis=1)
    return np.outer(means, means).astype(np.float32).ravel()


@cache
def _gaussian(size: int) -> np.ndarray:
    """From the middle outwards, for three sigmas."""
    half = np.exp(-0.5 * (np.arange((size + 1) // 2 + 1) / (size / 6)) ** 2)
    return (half / (2 * half.sum() - 1)).astype(np.float32)


@kernel
def _smoothed(grey: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Blurred, with the border repeated, and from 0 to 1."""
    (height, width), reach = grey.shape, len(taps) - 1
    span = -(-width // 16) * 16
    out = np.empty(height * width + 16, np.float32)  # A row's last register spills into the next row.
    line = np.zeros(span + 2 * reach, np.float32)
    inner = line[reach:]
    for y in range(height):
        middle = grey[y]
        for x in range(width):
            inner[x] = f32(middle[x]) * taps[0]
        for tap in range(1, reach + 1):
            above, below, weight = grey[max(y - tap, 0)], grey[min(y + tap, height - 1)], taps[tap]
            for x in range(width):
                inner[x] += f32(np.int32(np.int32(above[x]) + np.int32(below[x]))) * weight
        _repeat_edges(line, reach, width)
        for x in range(reach, reach + span, 16):
            value = load(line, x, 16) * taps[0]
            for tap in range(1, reach + 1):
                value = value + (load(line, x - tap, 16) + load(line, x + tap, 16)) * taps[tap]
            store(out, y * width + x - reach, value * (1 / 255))
    return out[: height * width].reshape(height, width)


@kernel
def _polar_gradients(
    image: np.ndarray, y: int, across: np.ndarray, length: np.ndarray, turn: np.ndarray
) -> None:
    """One row's gradient lengths, and directions in eighths of a turn from -4 to 4."""
    height, width = image.shape
    row, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
    for x in range(width - 2):
        across[x + 1] = f32(0.5) * (row[x + 2] - row[x])
    across[0], across[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    spacing = f32(0.5 if 0 < y < height - 1 else 1.0)
    for x in range(width):
        gx, gy = across[x], spacing * (below[x] - above[x])
        length[x] = np.sqrt(gx * gx + gy * gy)
        # A cubic in this ratio is within 0.4 degrees of the arctangent, and vectorises.
        ratio = (abs(gx) - abs(gy)) / (abs(gx) + abs(gy) + f32(1e-12))
        angle = f32(1) + (f32(0.2319) * ratio * ratio - f32(1.2319)) * ratio
        angle = angle if gx >= 0 else f32(4) - angle
        turn[x] = angle if gy >= 0 else -angle


@kernel
def _pool_gradients(image: np.ndarray, step: int, stride: int, margin: int) -> np.ndarray:
    """Triangle-weighted sums of the orientation planes, on the descriptor grid only.

    A triangle as wide as a bin is a sum of triangles as wide as a step, so each pixel is shared among just
    four cells, and the rest of the filter runs on the coarse grid.
    """
    height, width = image.shape
    rows, columns = max(0, (height - 1 - margin) // step + 1), max(0, (width - 1 - margin) // step + 1)
    coarse = np.zeros((rows + 2 * stride, 8 * (columns + 2 * stride)), np.float32)
    origin, span = margin - stride * step, (columns + 2 * stride - 1) * step
    pad = stride * step
    across = np.empty(width, np.float32)
    length = np.empty(pad + width + 2 * pad + margin, np.float32)
    turn = np.empty_like(length)
    shares = np.empty(step, np.float32)
    for i in range(step):
        shares[i] = i / step
    # By column, the votes for this row of cells and for the next.
    upper, lower = np.zeros(8 * span, np.float32), np.zeros(8 * span, np.float32)
    for row in range(len(coarse)):
        for i in range(step if row < len(coarse) - 1 else 0):
            y = min(max(origin + row * step + i, 0), height - 1)
            _polar_gradients(image, y, across, length[pad:], turn[pad:])
            _repeat_edges(length, pad, width)
            _repeat_edges(turn, pad, width)
            _vote(length, turn, pad + origin, shares[i], upper, lower)
        _share_across(upper, shares, coarse[row])
        upper, lower = lower, upper
        lower[:] = 0
    return _widen(coarse, rows, columns, stride)


@inline
def _repeat_edges(line: np.ndarray, pad: int, width: int) -> None:
    for x in range(pad):
        line[x] = line[pad]
    for x in range(pad + width, len(line)):
        line[x] = line[pad + width - 1]


@inline
def _vote(
    length: np.ndarray, turn: np.ndarray, first: int, share: float, upper: np.ndarray, lower: np.ndarray
) -> None:
    """Split each gradient of a row between its two nearest orientations, and between two rows of cells."""
    bins = load(_ORIENTATIONS, 0, 8)
    for x in range(len(upper) // 8):
        pixel = np.uintp(first + x)
        # Distances round the circle: 4 - |4 - |d|| is d or 8 - d, whichever is less.
        vote = maximum(simd.absolute(simd.absolute(bins - turn[pixel]) - 4.0) - 3.0, 0.0) * length[pixel]
        store(upper, 8 * x, load(upper, 8 * x, 8) + vote * (f32(1) - share))
        store(lower, 8 * x, load(lower, 8 * x, 8) + vote * share)


@inline
def _share_across(votes: np.ndarray, shares: np.ndarray, cells: np.ndarray) -> None:
    for i in range(len(shares)):
        share, carried = shares[i], splat(f32(0), 8)
        for at in range(0, len(cells) - 8, 8):
            vote = load(votes, at * len(shares) + 8 * i, 8)
            store(cells, at, load(cells, at, 8) + vote * (f32(1) - share) + carried)
            carried = vote * share
        store(cells, len(cells) - 8, load(cells, len(cells) - 8, 8) + carried)


@kernel
def _widen(coarse: np.ndarray, rows: int, columns: int, stride: int) -> np.ndarray:
    cells = np.zeros((rows, columns, 8), np.float32)
    line = np.empty(coarse.shape[1], np.float32)
    for row in range(rows):
        line[:] = 0
        _add_triangle(coarse.ravel()[row * len(line) :], len(line), stride, line)
        _add_triangle(line, 8, stride, cells[row].ravel())
    return cells


@kernel
def _add_triangle(source: np.ndarray, spacing: int, stride: int, out: np.ndarray) -> None:
    for tap in range(1, 2 * stride):
        weight = f32(1 - abs(tap - stride) / stride)
        for i in range(0, len(out), 8):
            store(out, i, load(out, i, 8) + load(source, tap * spacing + i, 8) * weight)


@kernel
def describe_row(scale: Scale, row: int, out: np.ndarray, textured: np.ndarray) -> None:
    """Write a row's descriptors, times BYTE_SCALE, as int8. Those without contrast are marked, not written.

    Each normalisation is its own loop over a few descriptors, so that the CPU overlaps their slow sums.
    """
    cells, weights = scale.cells, scale.weights
    across, down = 8 * scale.stride, 8 * scale.stride * cells.shape[1]
    work = np.empty(8 * DIMENSIONS, np.float32)
    limits, factors = np.empty(8, np.float32), np.empty(8, np.float32)
    zero = splat(f32(0), 8)
    for first in range(0, scale.columns, 8):
        count = min(8, scale.columns - first)
        for i in range(count):
            corner, mass, squares = 8 * (row * cells.shape[1] + first + i), zero, zero
            for b in range(16):
                value = load(cells, corner + (b >> 2) * down + (b & 3) * across, 8) * weights[b]
                store(work, 128 * i + 8 * b, value)
                mass, squares = mass + value, squares + value * value
            textured[first + i] = total(mass) > scale.min_mass
            limits[i] = f32(0.2) * np.sqrt(total(squares))
        for i in range(count):
            energy, most = splat(f32(0), 16), limits[i]
            for b in range(8):
                value = minimum(load(work, 128 * i + 16 * b, 16), most)
                energy = energy + value * value
            factors[i] = f32(512) / np.sqrt(total(energy) + f32(1e-20))
        for i in range(count):
            sums, factor = splat(f32(0), 16), factors[i]
            most = min(limits[i] * factor, f32(255))
            for b in range(8):
                value = simd.floor(minimum(load(work, 128 * i + 16 * b, 16) * factor, most))
                store(work, 128 * i + 16 * b, simd.sqrt(value))
                sums = sums + value
            factors[i] = f32(BYTE_SCALE) / np.sqrt(max(total(sums), f32(1)))
        for i in range(count):
            factor = factors[i]
            for b in range(8):
                value = minimum(load(work, 128 * i + 16 * b, 16) * factor + 0.5, 127.0)
                store(out, 128 * (first + i) + 16 * b, convert(convert(value, np.int32), np.int8))
