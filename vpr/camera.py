"""A calibrated camera."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vpr.errors import VprError
from vpr.geometry import as_numbers, as_pose

LensModel = Literal["pinhole", "fisheye"]

COEFFICIENTS: dict[LensModel, int] = {"pinhole": 14, "fisheye": 4}  # The most that `distortion` holds.


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics, in pixels of the images as they are passed in, and where the camera sits.

    It checks and copies what it is given. The poses may have any form that a frame's pose may have.
    """

    matrix: np.ndarray  # 3x3
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))  # In OpenCV's order.
    model: LensModel = "pinhole"
    body_from_camera: np.ndarray | None = None  # The optical frame's pose in the odometry's body frame.
    right: "Camera | None" = None  # The second camera of a stereo pair ...
    left_from_right: np.ndarray | None = None  # ... and its pose in this camera's optical frame.

    def __post_init__(self) -> None:
        matrix = as_numbers(self.matrix, "the camera matrix").copy()
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) <= 0:
            raise VprError("the camera matrix must be 3x3 with positive focal lengths; calibrate the camera")
        if matrix[2, :2].any():
            raise VprError("the camera matrix is transposed; the principal point belongs in its last column")
        if self.model not in COEFFICIENTS:
            raise VprError(f"the camera model is {self.model!r}; choose among {', '.join(COEFFICIENTS)}")
        distortion, count = as_numbers(self.distortion, "the distortion").flatten(), COEFFICIENTS[self.model]
        if distortion[count:].any() or not np.isfinite(distortion).all():
            raise VprError(f"a {self.model} camera has at most {count} finite distortion coefficients")
        if not isinstance(self.right, Camera | None):
            raise VprError(f"the right camera is a {type(self.right).__name__}; pass a vpr.Camera")
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "distortion", distortion)
        for name in ("body_from_camera", "left_from_right"):
            try:
                if (pose := getattr(self, name)) is not None:
                    object.__setattr__(self, name, as_pose(pose))
            except VprError as error:
                raise VprError(f"the camera's {name}: {error}") from error
