"""Poses and geodesy. A pose is a 4x4 float64 matrix that takes points from the child to the parent frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vpr.errors import VprError

_EQUATORIAL_RADIUS = 6378137.0  # WGS 84
_ECCENTRICITY_SQUARED = 6.69437999014e-3


def as_numbers(value: ArrayLike, what: str, dtype: type | None = np.float64) -> np.ndarray:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise VprError(f"{what} is a {type(value).__name__}; pass an array or a list of numbers") from error


def as_pose(value: ArrayLike) -> np.ndarray:
    """A new matrix from a 4x4 or 3x4 matrix, `x y z qx qy qz qw`, or a position `x y z`."""
    given = as_numbers(value, "the pose")
    if given.shape not in ((4, 4), (3, 4), (7,), (3,)):
        raise VprError(f"a pose is a 4x4 matrix, x y z qx qy qz qw, or x y z; got shape {given.shape}")
    numbers = given.ravel().tolist()  # So few numbers are several times faster without numpy.
    if not math.isfinite(sum(numbers)):
        raise VprError("the pose holds NaN or infinity; pass None when there is no pose")
    if given.ndim == 1:
        rows = _pose_rows(*numbers)
    elif math.hypot(*numbers[12:15]) > 1e-6:
        raise VprError("the pose's last row is not 0 0 0 1; if its position is there, transpose it")
    elif not _is_rotation(numbers[0:3], numbers[4:7], numbers[8:11]):
        raise VprError("the pose's first three columns are no rotation; pass a rigid, right-handed transform")
    else:
        rows = numbers[:12]
    return np.array([*rows, 0.0, 0.0, 0.0, 1.0]).reshape(4, 4)


def _is_rotation(first: list[float], second: list[float], third: list[float]) -> bool:
    (a, b, c), (d, e, f) = first, second
    cross = b * f - c * e, c * d - a * f, a * e - b * d
    errors = math.hypot(a, b, c) - 1, math.hypot(d, e, f) - 1, a * d + b * e + c * f, math.dist(cross, third)
    return max(map(abs, errors)) <= 0.05


def _pose_rows(
    x: float, y: float, z: float, i: float = 0, j: float = 0, k: float = 0, w: float = 1
) -> list[float]:
    # Not scipy's Rotation: importing it takes a fifth of the time allowed for the first result.
    if (squared := i * i + j * j + k * k + w * w) < 1e-12:
        raise VprError("the pose's quaternion is zero; no rotation is qx qy qz qw = 0 0 0 1")
    s = 2 / squared
    return [
        *(1 - s * (j * j + k * k), s * (i * j - k * w), s * (i * k + j * w), x),
        *(s * (i * j + k * w), 1 - s * (i * i + k * k), s * (j * k - i * w), y),
        *(s * (i * k - j * w), s * (j * k + i * w), 1 - s * (i * i + j * j), z),
    ]


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    """Multiplying by it takes the cross product with `vector`."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def pose_vector(pose: np.ndarray) -> np.ndarray:
    """Return `x y z qx qy qz qw`, with qw >= 0, for one pose or a stack of them."""
    # The quaternion is this matrix's leading eigenvector, even where the rotation is slightly off.
    rotation = pose[..., :3, :3]
    trace = np.trace(rotation, axis1=-2, axis2=-1)
    form = np.empty((*trace.shape, 4, 4))
    form[..., :3, :3] = rotation + rotation.swapaxes(-1, -2) - trace[..., None, None] * np.eye(3)
    form[..., 3, :3] = rotation[..., [2, 0, 1], [1, 2, 0]] - rotation[..., [1, 2, 0], [2, 0, 1]]
    form[..., 3, 3] = trace
    quaternion = np.linalg.eigh(form, UPLO="L")[1][..., -1]
    return np.concatenate([pose[..., :3, 3], quaternion * np.where(quaternion[..., 3:] < 0, -1, 1)], axis=-1)


def invert(pose: np.ndarray) -> np.ndarray:
    inverse = np.eye(4)
    inverse[:3, :3] = pose[:3, :3].T
    inverse[:3, 3] = -pose[:3, :3].T @ pose[:3, 3]
    return inverse


def adjoint(pose: np.ndarray) -> np.ndarray:
    """Takes a small motion (translation, then rotation) from the right of the pose to its left."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    matrix[:3, 3:] = cross_matrix(pose[:3, 3]) @ pose[:3, :3]
    return matrix


def rotation_angle(pose: np.ndarray) -> float:
    """How far a pose or rotation matrix turns, in radians."""
    return math.acos(min(1.0, max(-1.0, (np.trace(pose[:3, :3]) - 1) / 2)))


@dataclass(frozen=True, slots=True)
class GpsFix:
    """A WGS 84 position in degrees and metres. An unknown altitude or standard deviation becomes NaN."""

    latitude: float
    longitude: float
    altitude: float = math.nan
    sigma: float = math.nan
    vertical_sigma: float = math.nan

    def __post_init__(self) -> None:
        for name in self.__slots__:
            if type(value := getattr(self, name)) is not float:
                try:
                    object.__setattr__(self, name, math.nan if value is None else float(value))
                except (TypeError, ValueError, OverflowError) as error:
                    raise VprError(f"the fix's {name} is {value!r:.40}; pass a number") from error
        for name in ("sigma", "vertical_sigma"):
            if getattr(self, name) < 0:  # Receivers and phones write -1 for "unknown".
                object.__setattr__(self, name, math.nan)
        if math.isinf(self.altitude):
            object.__setattr__(self, "altitude", math.nan)
        if not (abs(self.latitude) <= 90 and abs(self.longitude) <= 360):
            raise VprError(
                f"latitude {self.latitude}, longitude {self.longitude} is no position in degrees; "
                "pass None when there is no fix"
            )


def as_fix(gps: GpsFix | ArrayLike | None) -> GpsFix | None:
    """Also takes `latitude, longitude[, altitude[, sigma]]`, where NaN degrees mean that there is no fix."""
    if gps is None or isinstance(gps, GpsFix):
        return gps
    numbers = as_numbers(gps, "gps")
    if numbers.shape not in ((2,), (3,), (4,)):
        raise VprError("gps is a vpr.GpsFix, or latitude, longitude and optionally altitude and sigma")
    return None if np.isnan(numbers[:2]).any() else GpsFix(*numbers.tolist())


def earth_centred(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Cartesian metres of points on the ellipsoid: distances hold across UTM zones and the date line."""
    north, east = np.radians(latitude), np.radians(longitude)
    radius = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(north) ** 2)
    ring = radius * np.cos(north)
    height = radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), height], axis=-1)


def east_north_up(degrees: ArrayLike, origin: ArrayLike) -> np.ndarray:
    """Metres from `origin`, along its own axes. The last axis of both is latitude and longitude."""
    points, home = (earth_centred(*np.moveaxis(np.asarray(given), -1, 0)) for given in (degrees, origin))
    latitude, longitude = np.radians(origin)
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    up = np.array([*np.cos(latitude) * np.array([np.cos(longitude), np.sin(longitude)]), np.sin(latitude)])
    return (points - home) @ np.column_stack([east, np.cross(up, east), up])


def ground_distance(first: GpsFix, second: GpsFix) -> float:
    """Metres between two fixes in a straight line, ignoring altitude."""
    points = earth_centred([first.latitude, second.latitude], [first.longitude, second.longitude])
    return float(np.linalg.norm(points[0] - points[1]))
