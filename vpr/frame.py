"""One camera image and what is known about it."""

from dataclasses import dataclass

import numpy as np

from vpr.camera import Camera
from vpr.geometry import GpsFix

FrameId = int | str

MAX_IMAGE_PIXELS = 120_000_000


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
