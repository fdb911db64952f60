"""What a place keeps for a later relative pose: its intrinsics and a grey JPEG.

Keypoints would be smaller, but would have to be found in every frame, and could not be refined later.
"""

import struct

import cv2
import numpy as np

from vpr.camera import COEFFICIENTS, Camera
from vpr.matching import views

_MODELS = list(COEFFICIENTS)
_HEADER = struct.Struct("<B4dB")  # The lens model, fx fy cx cy, and how many distortion coefficients follow.


def pack_view(image: np.ndarray, camera: Camera, budget: int) -> bytes | None:
    """At most `budget` bytes: quality gives way first, then resolution."""
    factor = views.reduction(image)
    while min(image.shape[:2]) // factor >= views.SMALLEST_SIDE:
        grey, lens = views.reduced(image, camera, factor)
        header = _HEADER.pack(_MODELS.index(lens.model), *lens.pinhole, len(lens.distortion))
        header += np.array(lens.distortion, "<f8").tobytes()
        for quality in (70, 35):
            jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            if len(header) + len(jpeg) <= budget:
                return header + jpeg.tobytes()
        factor *= 2
    return None


def unpack_view(packed: bytes) -> views.View | None:
    """None if the bytes are damaged."""
    try:
        model, *pinhole, count = _HEADER.unpack_from(packed)
        distortion = np.frombuffer(packed, "<f8", count, _HEADER.size)
        jpeg = np.frombuffer(packed, np.uint8, offset=_HEADER.size + distortion.nbytes)
        image = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
        if image is None or min(image.shape) < views.SMALLEST_SIDE:
            return None
        return views.undistorted(image, views.Lens(_MODELS[model], tuple(pinhole), tuple(distortion)))
    except (struct.error, ValueError, IndexError, cv2.error):
        return None
