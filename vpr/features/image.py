"""Bringing a camera image to the size and form that features are taken from."""

import math

import cv2
import numpy as np

from vpr.features.jit import kernel
from vpr.frame import check_image

_MAX_ASPECT = 16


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
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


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
