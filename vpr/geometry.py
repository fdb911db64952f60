"""Poses and geodesy. A pose is a 4x4 float64 matrix that takes points from the child to the parent frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vpr.errors import VprError

_EQUATORIAL_RADIUS = 6378137.0  # WGS 84
_ECCENTRICITY_SQUARED = 6.69437999014e-3


def as_numbers(value: ArrayLike, what: str) -> np.ndarray:
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise VprError(f"{what} is a {type(value).__name__}; pass an array or a list of numbers") from error


def as_pose(value: ArrayLike) -> np.ndarray:
    """Accept a 4x4 or 3x4 matrix, `x y z qx qy qz qw`, or a position `x y z`."""
    numbers = as_numbers(value, "the pose")
    if not np.isfinite(numbers).all():
        raise VprError("the pose holds NaN or infinity; pass None when there is no pose")
    pose = np.eye(4)
    if numbers.shape in ((4, 4), (3, 4)):
        pose[:3] = numbers[:3]
        if np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > 0.05:
            raise VprError("the pose's first three columns are no rotation; pass a rigid transform")
    elif numbers.shape == (3,):
        pose[:3, 3] = numbers
    elif numbers.shape == (7,):
        pose[:3, :3], pose[:3, 3] = _rotation_matrix(numbers[3:]), numbers[:3]
    else:
        raise VprError(f"a pose is a 4x4 matrix, x y z qx qy qz qw, or x y z; got shape {numbers.shape}")
    return pose


def _rotation_matrix(quaternion: np.ndarray) -> np.ndarray:
    # Not scipy's Rotation: importing it takes a fifth of the time allowed for the first result.
    length = np.linalg.norm(quaternion)
    if length < 1e-6:
        raise VprError("the pose's quaternion is zero; no rotation is qx qy qz qw = 0 0 0 1")
    cross = cross_matrix(quaternion[:3] / length)
    return np.eye(3) + 2 * (quaternion[3] / length) * cross + 2 * cross @ cross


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


def rotation_angle(pose: np.ndarray) -> float:
    """How far a pose or rotation matrix turns, in radians."""
    return math.acos(min(1.0, max(-1.0, (np.trace(pose[:3, :3]) - 1) / 2)))


@dataclass(frozen=True, slots=True)
class GpsFix:
    """A WGS 84 position in degrees and metres. NaN marks an unknown altitude or standard deviation."""

    latitude: float
    longitude: float
    altitude: float = math.nan
    sigma: float = math.nan
    vertical_sigma: float = math.nan

    def __post_init__(self) -> None:
        if not (abs(self.latitude) <= 90 and abs(self.longitude) <= 360):
            raise VprError(
                f"latitude {self.latitude}, longitude {self.longitude} is no position in degrees; "
                "pass None when there is no fix"
            )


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
