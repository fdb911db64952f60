"""What a place keeps for later poses: its features, and what is known of the camera that took them."""

import json
import struct
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from vpr.camera import COEFFICIENTS
from vpr.features.keypoints import LEVELS, Keypoints
from vpr.features.steerable import DIMENSIONS
from vpr.matching import views
from vpr.matching.features import Depths, Features

# fx fy cx cy; the depths' shared covariance; width, height; the keypoints' count; whether they have depths.
_HEADER = struct.Struct("<8d3H?")
_PER_KEYPOINT, _PER_DEPTH = 5 + DIMENSIONS // 2, 4
_SPAN = 65535  # Steps across the image.
# A descriptor's parts are kept in four bits, as the nearest of these.
_VALUES = np.array([-61, -44, -31, -22, -15, -10, -5, -2, 2, 5, 10, 15, 22, 31, 44, 61], np.int8)
_NIBBLES = np.abs(np.arange(256, dtype=np.uint8).view(np.int8)[:, None].astype(int) - _VALUES).argmin(axis=1)
_PACKED = (_NIBBLES[:, None] << 4 | _NIBBLES).astype(np.uint8).ravel()
_UNPACKED = np.column_stack([np.tile(_VALUES, 16), _VALUES.repeat(16)]).view("<u2").ravel()
_NO_DEPTHS = Depths(np.zeros(0), np.zeros(0), np.zeros((2, 2)))
_PICTURE_HEADER = struct.Struct("<B4dB")  # The lens model, fx fy cx cy, and how many coefficients follow.


@dataclass(frozen=True, eq=False, slots=True)
class PlaceCalibration:
    sensor: str = ""
    usable: bool = True  # Whether the intrinsics hold.
    mount: np.ndarray | None = None  # The camera in the body, unless it is unknown or contradicted ...
    confirmed: bool = False  # ... and whether the motion has borne it out.
    scale: float | None = 1.0  # What to multiply the stored depths by; None if they cannot be trusted.
    odometry_noise: float | None = 1.0  # Over what is usual; None if the poses are too rough for a scale.

    def to_bytes(self) -> bytes:
        mount = None if self.mount is None else self.mount.ravel().tolist()
        return json.dumps({name: getattr(self, name) for name in self.__slots__} | {"mount": mount}).encode()

    @staticmethod
    @lru_cache(maxsize=64)
    def from_bytes(data: bytes) -> "PlaceCalibration":
        fields = json.loads(data)
        return PlaceCalibration(**fields | {"mount": fields["mount"] and np.reshape(fields["mount"], (4, 4))})


def pack_features(features: Features, budget: int) -> bytes:
    """At most `budget` bytes: the weakest keypoints give way."""
    (pixels, levels, strengths, descriptors), depths = (
        features.keypoints,
        features.depths or _NO_DEPTHS,
    )
    has_depths = features.depths is not None
    count = min(len(features), (budget - _HEADER.size) // (_PER_KEYPOINT + _PER_DEPTH * has_depths))
    columns = [
        (pixels[:count] * np.divide(_SPAN, features.size) + 0.5).astype("<u2"),
        *(np.minimum(part[:count], _SPAN / 2).astype("<f2") for part in depths[: 2 * has_depths]),
        _PACKED.take(descriptors[:count].view("<u2")),
        strengths[:count] << 3 | levels[:count],
    ]
    header = _HEADER.pack(*features.pinhole, *depths.shared.flat, *features.size, count, has_depths)
    return b"".join([header, *(column.tobytes() for column in columns)])


def unpack_features(packed: bytes) -> Features | None:
    """None if the bytes are damaged."""
    if len(packed) < _HEADER.size:
        return None
    *numbers, width, height, count, has_depths = _HEADER.unpack_from(packed)
    if len(packed) != _HEADER.size + count * (_PER_KEYPOINT + _PER_DEPTH * has_depths):
        return None
    data = np.frombuffer(packed, np.uint8, offset=_HEADER.size)
    pixels, data = (
        data[: 4 * count].view("<u2").reshape(-1, 2) * np.divide((width, height), _SPAN),
        data[4 * count :],
    )
    depths = None
    if has_depths:
        (inverse, weights), data = (
            data[: 4 * count].view("<f2").reshape(2, -1).astype(float),
            data[4 * count :],
        )
        depths = Depths(inverse, weights, np.reshape(numbers[4:], (2, 2)))
    nibbles, marks = data[: len(data) - count], data[len(data) - count :]
    descriptors = _UNPACKED.take(nibbles).view(np.int8).reshape(count, DIMENSIONS)
    keypoints = Keypoints(pixels, np.minimum(marks & 7, LEVELS), marks >> 3, descriptors)
    return Features(keypoints, np.array(numbers[:4]), (width, height), depths)


def unpack_picture(packed: bytes) -> Features | None:
    """From the intrinsics and grey JPEG that older maps keep instead. None if the bytes are damaged."""
    try:
        model, *pinhole, count = _PICTURE_HEADER.unpack_from(packed)
        distortion = np.frombuffer(packed, "<f8", count, _PICTURE_HEADER.size)
        jpeg = np.frombuffer(packed, np.uint8, offset=_PICTURE_HEADER.size + distortion.nbytes)
        image = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
        if image is None or min(image.shape) < views.SMALLEST_SIDE:
            return None
        lens = views.Lens(list(COEFFICIENTS)[model], tuple(pinhole), tuple(distortion))
        return Features.of(views.undistorted(image, lens))
    except (struct.error, ValueError, IndexError, cv2.error):
        return None
