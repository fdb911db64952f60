"""A calibrated camera."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vpr.errors import VprError
from vpr.geometry import as_numbers, as_pose, camera_matrix

LensModel = Literal["pinhole", "fisheye", "omni", "double_sphere", "eucm", "fov", "equirectangular"]

# The most numbers that `distortion` holds. Stored places name their model by its position here.
COEFFICIENTS: dict[LensModel, int] = {
    "pinhole": 14,  # In OpenCV's order.
    "fisheye": 4,  # k1 k2 k3 k4 of the equidistant, or Kannala-Brandt, model.
    "omni": 5,  # xi k1 k2 p1 p2 of Mei's model.
    "double_sphere": 2,  # xi alpha
    "eucm": 2,  # alpha beta
    "fov": 1,  # w
    "equirectangular": 0,  # The focal lengths are pixels for each radian of longitude and of latitude.
}
BASELINES = (0.002, 5.0)  # Metres. Beyond these, a baseline is in another unit.


class OtherScale(NamedTuple):
    """A second reading of a recording's depth or baseline. Only the motion can tell which is right."""

    factor: float  # What it would multiply distances by.
    cause: str


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics, in pixels of the images as they are passed in, and where the camera sits.

    It checks and copies what it is given. The poses may have any form that a frame's pose may have.
    """

    matrix: np.ndarray  # 3x3
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))  # See COEFFICIENTS.
    model: LensModel = "pinhole"
    body_from_camera: np.ndarray | None = None  # The optical frame's pose in the odometry's body frame.
    right: "Camera | None" = None  # The second camera of a stereo pair ...
    left_from_right: np.ndarray | None = None  # ... and its pose in this camera's optical frame.
    cropped: bool = False  # The images are a part of the sensor, so the principal point may lie anywhere.
    other_scale: OtherScale | None = None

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
        if not _is_lens(self.model, *np.append(distortion, (0, 0))[:2]):
            raise VprError(f"no {self.model} lens has the coefficients {distortion}; check their order")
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

    @classmethod
    def panorama(cls, width: int, height: int, body_from_camera: ArrayLike | None = None) -> "Camera":
        """Equirectangular, all the way round, with the horizon in the middle. Its z is the central pixel."""
        focal = width / (2 * np.pi)
        matrix = camera_matrix(focal, max(focal, height / np.pi), (width - 1) / 2, (height - 1) / 2)
        return cls(matrix, np.zeros(0), "equirectangular", body_from_camera)  # type: ignore[arg-type]


def is_off_centre(matrix: np.ndarray, shape: tuple[float, ...]) -> bool:
    """Whether the principal point is where intrinsics for another image size would put it."""
    shares = (matrix[:2, 2] + 0.5) / shape[1::-1]
    return bool(shares.max() < 0.4 or shares.min() > 0.6 or np.abs(shares - 0.5).max() > 0.5)


def _is_lens(model: LensModel, first: float, second: float) -> bool:
    return {
        "omni": first > -1,
        "double_sphere": first > -1 and 0 <= second <= 1,
        "eucm": 0 <= first <= 1 and second >= 0,
        "fov": abs(first) < np.pi,
    }.get(model, True)
