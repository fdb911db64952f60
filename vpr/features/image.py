"""Bringing a camera image to the size and form that features are taken from."""

import math
from functools import lru_cache

import cv2
import numpy as np

from vpr.features.jit import kernel
from vpr.frame import check_image

_MAX_ASPECT = 16
_WHOLE = 2048  # The sum of a pixel's two weights.


def to_grey(image: np.ndarray) -> np.ndarray:
    check_image(image)
    if image.ndim == 2 or image.shape[2] == 1:
        return np.ascontiguousarray(image.reshape(image.shape[:2]))
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def working_size(shape: tuple[int, ...], side: int, fit: str) -> tuple[int, int]:
    """Width and height; see `EncoderSettings.fit`."""
    height, width = shape[:2]
    if fit == "area":
        factor = min(
            math.sqrt(0.75 * side * side / (height * width)), _MAX_ASPECT**0.5 * side / max(shape[:2])
        )
    else:
        factor = min(1.0, side / max(height, width))
    return max(2, round(width * factor)), max(2, round(height * factor))


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Averages by exact halves, which OpenCV does many times faster than by any other factor."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    if image.shape[1::-1] == size:
        return image
    rows = np.require(image, np.uint8, ["C", "W"]).reshape(len(image), -1)
    across, down = _taps(image.shape[1], size[0], rows.shape[1] // image.shape[1]), _taps(len(rows), size[1])
    return _interpolated(rows, *across, *down).reshape(size[1], size[0], *image.shape[2:])


@lru_cache(maxsize=64)
def _taps(old: int, new: int, channels: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The two samples that each new one lies between, and their weights. Rows have no `channels`."""
    centres = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    if channels:
        centres = centres.clip(0, old - 1)
    before, each = np.floor(centres), max(channels, 1)
    samples = np.clip([before, before + 1], 0, old - 1)[..., None] * each + np.arange(each)
    weights = np.rint(_WHOLE * np.array([1 - (centres - before), centres - before])).repeat(each, axis=1)
    return samples.reshape(2, -1).astype(np.uint32), weights.astype(np.int16)


@kernel
def _interpolated(
    image: np.ndarray, columns: np.ndarray, across: np.ndarray, rows: np.ndarray, down: np.ndarray
) -> np.ndarray:
    """Bilinear, rounded as OpenCV does on x86-64. On ARM it rounds otherwise, which changes many words."""
    narrow = np.empty((len(image), columns.shape[1]), np.int16)
    for y in range(len(image)):
        for x in range(columns.shape[1]):
            narrow[y, x] = (
                image[y, columns[0, x]] * across[0, x] + image[y, columns[1, x]] * across[1, x] >> 4
            )
    out = np.empty((rows.shape[1], columns.shape[1]), np.uint8)
    for y in range(len(out)):
        above, below, upper, lower = rows[0, y], rows[1, y], down[0, y], down[1, y]
        for x in range(columns.shape[1]):
            out[y, x] = (narrow[above, x] * upper >> 16) + (narrow[below, x] * lower >> 16) + 2 >> 2
    return out


def rotate(image: np.ndarray, degrees: float, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Anticlockwise about the centre, keeping the size."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=border)


def stretched(flags: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A boolean mask at another size."""
    return cv2.resize(flags.astype(np.uint8), shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def is_blank(grey: np.ndarray) -> bool:
    """Whether an image holds only smooth shading and sensor noise, as when black or overexposed."""
    if min(grey.shape) < 32:
        return True
    # Averaging 4x4 pixels quarters white noise, but leaves real edges as strong as they were.
    noise = _curvatures(grey, 4).mean() / 4
    edges = _curvatures(resize(grey, (grey.shape[1] // 4, grey.shape[0] // 4)), 1) > max(6.0, 4 * noise)
    return bool(np.count_nonzero(edges) < 0.01 * edges.size)


@kernel
def _curvatures(grey: np.ndarray, every: int) -> np.ndarray:
    """The size of the Laplacian on every so many rows, away from the border."""
    out = np.empty(((len(grey) - 3) // every + 1, grey.shape[1] - 2), np.int16)
    for row in range(len(out)):
        above, middle, below = grey[every * row], grey[every * row + 1], grey[every * row + 2]
        for x in range(out.shape[1]):
            around = (
                np.int16(above[x + 1])
                + np.int16(below[x + 1])
                + np.int16(middle[x])
                + np.int16(middle[x + 2])
            )
            out[row, x] = abs(np.int16(around - 4 * np.int16(middle[x + 1])))
    return out
