"""One camera image and what is known about it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from vpr.camera import Camera
from vpr.errors import VprError
from vpr.geometry import GpsFix, as_fix, as_numbers, as_pose

FrameId = int | str

MAX_IMAGE_PIXELS = 120_000_000
MAX_POINTS = 10_000_000


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """It takes the forms that `LoopDetector.process` does, checks them, and holds them as below."""

    image: np.ndarray  # uint8, grey or BGR.
    stamp: float | None = None  # Seconds.
    id: FrameId | None = None
    pose: np.ndarray | None = None  # The body in the odometry frame, 4x4.
    gps: GpsFix | None = None
    depth: np.ndarray | None = None  # float32 metres along the optical axis, registered to `image`; any size.
    right: np.ndarray | None = None  # The right image of a stereo pair.
    camera: Camera | None = None
    name: str = ""  # The image's file name, where it has one.
    sensor: str = ""  # Which of the body's cameras took it.
    points: np.ndarray | None = (
        None  # Nx3 metres in the optical frame, in place of depth: LiDAR's or a SLAM map's.
    )

    def __post_init__(self) -> None:
        check_image(self.image)
        for name, normalise in _NORMALISERS:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, normalise(value))
        if self.depth is not None and not same_aspect(self.depth.shape, self.image.shape):
            raise VprError(
                f"depth has shape {self.depth.shape} and the image {self.image.shape}; "
                "register the depth to the image, at any resolution"
            )
        if self.right is not None:
            check_image(self.right, "the right image")
            self._check_right_size(self.right.shape[:2])

    def _check_right_size(self, shape: tuple[int, ...]) -> None:
        """A second camera may differ from the first, if its principal point shows that it was meant to."""
        if shape == self.image.shape[:2]:
            return
        if self.camera and self.camera.right:
            centred = 2 * self.camera.right.matrix[1::-1, 2]
            if math.dist(centred, shape) < math.dist(centred, self.image.shape[:2]):
                return
        raise VprError(
            f"right has shape {shape} and the image {self.image.shape[:2]}; "
            "make them one size, or calibrate camera.right for its own"
        )


def check_image(image: np.ndarray, what: str = "the image") -> None:
    if not isinstance(image, np.ndarray):
        raise VprError(f"{what} is a {type(image).__name__}; pass a uint8 numpy array, grey or BGR")
    has_channels = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if image.dtype != np.uint8 or not has_channels or image.size == 0:
        raise VprError(f"{what} is {image.dtype} with shape {image.shape}; pass uint8, grey or BGR")
    if image.shape[0] * image.shape[1] > MAX_IMAGE_PIXELS:
        raise VprError(f"{what} has over {MAX_IMAGE_PIXELS:,} pixels; reduce it first")


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return math.isclose(first[0] * second[1], first[1] * second[0], rel_tol=0.01)


def _as_stamp(stamp: object) -> float:
    if not (isinstance(stamp, float | Real) and math.isfinite(stamp)):
        raise VprError(f"the stamp is {stamp!r:.40}; pass seconds as a finite number, or None")
    return float(stamp)


def _as_id(id: object) -> FrameId:
    if not isinstance(id, int | str | Integral):
        raise VprError(f"the id is a {type(id).__name__}; pass an int or a str")
    return str(id) if isinstance(id, str) else int(id)


def _as_metres(depth: np.ndarray) -> np.ndarray:
    depth = as_numbers(depth, "depth", dtype=None)
    if depth.ndim < 2 or depth.shape[2:] not in ((), (1,)) or depth.size == 0:
        raise VprError(f"depth has shape {depth.shape}; pass one channel of metres, not a coloured picture")
    if depth.dtype.kind != "f":
        # Cameras count in millimetres, fifths of one and more, and a wrong guess would scale every loop.
        raise VprError(f"depth is {depth.dtype}; pass floats in metres, as in depth / 1000 for millimetres")
    return depth.reshape(depth.shape[:2]).astype(np.float32, copy=False)


def _as_points(points: np.ndarray) -> np.ndarray:
    points = as_numbers(points, "points", dtype=np.float32)
    if points.size and points.shape[1:] != (3,):
        raise VprError(
            f"points has shape {points.shape}; pass a row of x y z for each, in the camera's frame"
        )
    if len(points) > MAX_POINTS:
        raise VprError(f"points has over {MAX_POINTS:,} rows; pass those near the camera")
    return points.reshape(-1, 3)


_NORMALISERS: tuple[tuple[str, Callable[[Any], object]], ...] = (
    ("stamp", _as_stamp),
    ("id", _as_id),
    ("pose", as_pose),
    ("gps", as_fix),
    ("depth", _as_metres),
    ("points", _as_points),
    ("camera", lambda camera: camera if isinstance(camera, Camera) else Camera(camera)),
    ("name", str),
    ("sensor", str),
)
