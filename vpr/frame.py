"""One camera image and what is known about it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vpr.geometry import GpsFix

FrameId = int | str

MAX_IMAGE_PIXELS = 120_000_000


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics, in pixels of the images as they are passed in, and where the camera sits."""

    matrix: np.ndarray  # 3x3
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))  # In OpenCV's order.
    model: Literal["pinhole", "fisheye"] = "pinhole"
    body_from_camera: np.ndarray | None = None  # The optical frame's pose in the odometry's body frame.
    right: "Camera | None" = None  # The second camera of a stereo pair ...
    left_from_right: np.ndarray | None = None  # ... and its pose in this camera's optical frame.


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    image: np.ndarray  # uint8, grey or BGR.
    stamp: float | None = None  # Seconds.
    id: FrameId | None = None
    pose: np.ndarray | None = None  # The body in the odometry frame, 4x4.
    gps: GpsFix | None = None
    depth: np.ndarray | None = None  # float32 metres along the optical axis, registered to `image`.
    right: np.ndarray | None = None  # The right image of a stereo pair.
    camera: Camera | None = None
    name: str = ""  # The image's file name, where it has one.
