"""The small picture that is kept with a place, to show it to people."""

import cv2
import numpy as np

from vpr.features.image import working_size

THUMBNAIL = "thumbnail"  # The attachment's name.


def make_thumbnail(image: np.ndarray) -> bytes:
    """A JPEG of a uint8 grey or BGR image."""
    width, height = working_size(image.shape, 160, "area")
    # Each pixel is the mean of four. To average all of a 4K frame would take as long as encoding it.
    if image.shape[1] > 4 * width:
        image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()


def read_thumbnail(data: bytes | None) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE) if data else None
