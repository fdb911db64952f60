"""The small picture that is kept with a place."""

import cv2
import numpy as np

THUMBNAIL = "thumbnail"  # The attachment's name.
THUMBNAIL_SIDE = 160


def make_thumbnail(image: np.ndarray) -> bytes:
    """A JPEG of a uint8 grey or BGR image."""
    scale = min(1.0, THUMBNAIL_SIDE / max(image.shape[:2]))
    width, height = (max(1, round(length * scale)) for length in image.shape[1::-1])
    # Sampling at twice the size and halving is nearly as smooth as an area mean, and far quicker.
    double = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(double, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
