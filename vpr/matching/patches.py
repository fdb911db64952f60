"""Finding a small patch in another image to a fraction of a pixel, whatever its brightness and contrast."""

import math

import numpy as np

from vpr.features.jit import float_kernel
from vpr.features.keypoints import LEVELS, STEP, Keypoints, crop, sample, square_grid, vertex

_RADIUS = 5
_SIDE = 2 * _RADIUS + 1
_AREA = _SIDE * _SIDE
_GRID, _PADDED_GRID = square_grid(_SIDE), square_grid(_SIDE + 2)
_U, _V = _GRID
_ITERATIONS = 10
_STIFFNESS = 0.3  # Resistance to a change of shape, for a patch of unit contrast.
_ALIKE = 0.85  # The correlation of two patches that show the same thing.
_STEREO_RADIUS = 4


def align(
    source: Keypoints, chosen: np.ndarray, target: Keypoints, guesses: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move each guess to where its keypoint's patch fits best; `warps` are the 2x2 distortions to expect.

    Returns the target's pixels, the size of a pixel at the level used, and which patches were found.
    """
    zoom = np.round(np.log(np.abs(np.linalg.det(warps)) + 1e-9) / (2 * math.log(STEP))).astype(np.int64)
    source_levels = np.clip(np.maximum(source.levels[chosen] - 1, -zoom), 0, LEVELS - 1)
    target_levels = np.clip(source_levels + zoom, 0, LEVELS - 1)
    source_scales, scales = STEP ** source_levels[:, None], STEP ** target_levels[:, None]

    templates, slopes = _templates(
        source.pyramid, source_levels, (source.pixels[chosen] + 0.5) / source_scales - 0.5
    )
    stiffness = np.diag(np.array([1e-4] * 2 + [_STIFFNESS] * 4, np.float32))
    steps = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + stiffness) @ slopes
    pixels = (guesses + 0.5) / scales - 0.5
    warps = warps * (source_scales / scales)[:, None]
    correlations = _descend(target.pyramid, target_levels, templates, steps, pixels, warps)
    return (pixels + 0.5) * scales - 0.5, scales[:, 0], correlations > _ALIKE


@float_kernel
def _normalise(patch: np.ndarray) -> float:
    """Give a patch zero mean and unit length, and return the gain."""
    total = squares = np.float32(0)
    for value in patch:
        total += value
    for k in range(len(patch)):
        patch[k] -= total / np.float32(len(patch))
        squares += patch[k] * patch[k]
    gain = np.float32(1 / math.sqrt(squares + 1e-3))
    for k in range(len(patch)):
        patch[k] *= gain
    return float(gain)


@float_kernel
def _templates(
    pyramid: tuple[np.ndarray, ...], levels: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Normalised patches, and how they change with the six parameters of an affine map."""
    templates = np.empty((len(pixels), _AREA), np.float32)
    slopes = np.empty((len(pixels), 6, _AREA), np.float32)
    padded = np.empty((_SIDE + 2, _SIDE + 2), np.float32)
    for index in range(len(pixels)):
        image, template, slope = pyramid[levels[index]], templates[index], slopes[index]
        crop(image, pixels[index, 0], pixels[index, 1], _PADDED_GRID, padded)
        for row in range(_SIDE):
            for column in range(_SIDE):
                k = row * _SIDE + column
                template[k] = padded[row + 1, column + 1]
                slope[0, k] = padded[row + 1, column + 2] - padded[row + 1, column]
                slope[1, k] = padded[row + 2, column + 1] - padded[row, column + 1]
        gain = np.float32(0.5 * _normalise(template))
        for k in range(_AREA):
            gx, gy = gain * slope[0, k], gain * slope[1, k]
            slope[0, k], slope[2, k], slope[3, k] = gx, gx * _U[k], gx * _V[k]
            slope[1, k], slope[4, k], slope[5, k] = gy, gy * _U[k], gy * _V[k]
    return templates, slopes


@float_kernel
def _descend(
    pyramid: tuple[np.ndarray, ...],
    levels: np.ndarray,
    templates: np.ndarray,
    steps: np.ndarray,
    pixels: np.ndarray,
    warps: np.ndarray,
) -> np.ndarray:
    """Inverse compositional Lucas-Kanade. Moves `pixels`, and returns the correlations reached."""
    correlations = np.zeros(len(pixels))
    patch, step = np.empty(_AREA, np.float32), np.empty(6)
    for index in range(len(pixels)):
        image, template = pyramid[levels[index]], templates[index]
        x, y = pixels[index]
        (a, b), (c, d) = warps[index]
        for _ in range(_ITERATIONS):
            sample(image, x, y, (a, b, c, d), _GRID, patch)
            _normalise(patch)
            correlation = np.float32(0)
            for k in range(_AREA):
                correlation += patch[k] * template[k]
            for parameter in range(6):
                total = np.float32(0)
                for k in range(_AREA):
                    total += steps[index, parameter, k] * (correlation * template[k] - patch[k])
                step[parameter] = total
            x, y = x + a * step[0] + b * step[1], y + c * step[0] + d * step[1]
            a, b = a + a * step[2] + b * step[4], b + a * step[3] + b * step[5]
            c, d = c + c * step[2] + d * step[4], d + c * step[3] + d * step[5]
            if step[0] ** 2 + step[1] ** 2 < 0.05**2:
                break
        inside = _RADIUS <= x < image.shape[1] - _RADIUS and _RADIUS <= y < image.shape[0] - _RADIUS
        settled = step[0] ** 2 + step[1] ** 2 < 0.2**2
        pixels[index, 0], pixels[index, 1] = x, y
        correlations[index] = correlation if inside and settled else 0
    return correlations


@float_kernel
def disparities(left: np.ndarray, right: np.ndarray, pixels: np.ndarray, reach: int) -> np.ndarray:
    """How far to the left each pixel's patch lies in the right image; -inf unless one place fits."""
    radius, side = _STEREO_RADIUS, 2 * _STEREO_RADIUS + 1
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
                for column in range(2 * _STEREO_RADIUS + 1):
                    total += template[row * side + column] * strip[k + column]
                products[k] = total
        for k in range(count):
            total = energy = np.float32(0)
            for column in range(2 * _STEREO_RADIUS + 1):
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
