"""The small picture that is kept with a place, to show it to people."""

import cv2
import numpy as np

from vpr.features.image import resize, working_size

THUMBNAIL = "thumbnail"  # The attachment's name.


def thumbnail_sized(image: np.ndarray) -> np.ndarray:
    return resize(image, working_size(image.shape, 160, "area"))


def make_thumbnail(image: np.ndarray) -> bytes:
    """A JPEG of a uint8 grey or BGR image."""
    return cv2.imencode(".jpg", thumbnail_sized(image), [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()
