"""Finding a left image's pixels in the right one, whatever their brightness and contrast."""

import math

import numpy as np

from vpr.features.jit import float_kernel
from vpr.features.keypoints import vertex

_RADIUS = 4


@float_kernel
def disparities(left: np.ndarray, right: np.ndarray, pixels: np.ndarray, reach: int) -> np.ndarray:
    """How far to the left each pixel's patch lies in the right image; -inf unless one place fits."""
    radius, side = _RADIUS, 2 * _RADIUS + 1
    found = np.full(len(pixels), -np.inf)
    template, strip = np.empty(side * side, np.float32), np.empty(reach + side + 3, np.float32)
    work = np.empty((4, len(strip)), np.float32)
    for index in range(len(pixels)):
        x, y = round(pixels[index, 0]), round(pixels[index, 1])
        first = max(x - reach, radius)
        count = min(x + 3, right.shape[1] - radius) - first
        if count < 3 or not (radius <= y < len(left) - radius and radius <= x < left.shape[1] - radius):
            continue
        for k in range(side * side):
            template[k] = left[y - radius + k // side, x - radius + k % side]
        _normalise(template)
        work[:] = 0
        products, sums, squares, scores = work[0], work[1], work[2], work[3]
        for row in range(side):
            line = right[y - radius + row, first - radius :]
            for k in range(count + side - 1):
                strip[k] = np.float32(line[k]) - np.float32(128)
                sums[k] += strip[k]
                squares[k] += strip[k] * strip[k]
            for k in range(count):
                total = products[k]
                for column in range(2 * _RADIUS + 1):
                    total += template[row * side + column] * strip[k + column]
                products[k] = total
        for k in range(count):
            total = energy = np.float32(0)
            for column in range(2 * _RADIUS + 1):
                total, energy = total + sums[k + column], energy + squares[k + column]
            variance = energy - total * total * np.float32(1 / (side * side))
            scores[k] = products[k] / np.sqrt(max(variance, np.float32(1)))
        best = np.argmax(scores[:count])
        if not 0 < best < count - 1 or scores[best] < 0.8:
            continue
        rival = np.float32(-1)
        for k in range(1, count - 1):
            if k != best and scores[k] > rival and scores[k] >= max(scores[k - 1], scores[k + 1]):
                rival = scores[k]
        if 1 - rival > 1.5 * (1 - scores[best]) + 0.02:
            found[index] = x - first - best - vertex(scores[best - 1], scores[best], scores[best + 1])
    return found


@float_kernel
def _normalise(patch: np.ndarray) -> None:
    """Give a patch zero mean and unit length."""
    total = squares = np.float32(0)
    for value in patch:
        total += value
    for k in range(len(patch)):
        patch[k] -= total / np.float32(len(patch))
        squares += patch[k] * patch[k]
    gain = np.float32(1 / math.sqrt(squares + 1e-3))
    for k in range(len(patch)):
        patch[k] *= gain
