"""Where on earth a frame lies, from the GPS fixes of its keyframes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr.geometry import GpsFix, east_north_up, pose_vector
from vpr.graph.twists import inverses, rigid_fit

_UNKNOWN_SIGMA = 10.0  # Metres.
_NO_ALTITUDE_SIGMA = 10.0  # Taken as level: a path that may bend freely up and down buckles.
_MEMORY = 20.0  # A receiver errs alike for this many seconds, so the fixes within them count as one.
_LEAST_SPREAD = 3.0  # Sigmas by which the fixes must lie apart, to tell the heading.
_OUTLIER = 3.0
_MAYBE_UPRIGHT, _UPRIGHT = 0.4, 0.02  # Radians of tilt: of any frame, and of one whose z seems to be up.


@dataclass(frozen=True, eq=False)
class Georeference:
    origin: GpsFix  # Its altitude is NaN if no fix had one.
    enu_from_map: np.ndarray  # To metres east, north and up from the origin.

    def degrees(self, points: np.ndarray) -> np.ndarray:
        """The latitude, longitude and altitude of points of the map, whose last axis is x y z."""
        local = points @ self.enu_from_map[:3, :3].T + self.enu_from_map[:3, 3]
        home = np.array([self.origin.latitude, self.origin.longitude])
        slopes = np.linalg.inv(east_north_up(home + 1e-5 * np.eye(2), home)[:, :2] / 1e-5)
        found = home + local[..., :2] @ slopes
        for _ in range(3):
            found += (local[..., :2] - east_north_up(found, home)[..., :2]) @ slopes
        found[..., 1] = (found[..., 1] + 180) % 360 - 180
        return np.concatenate([found, local[..., 2:] + self.origin.altitude], axis=-1)

    def as_dict(self) -> dict[str, object]:
        altitude = None if math.isnan(self.origin.altitude) else self.origin.altitude
        origin = [self.origin.latitude, self.origin.longitude, altitude]
        return {"origin": origin, "enu_from_map": pose_vector(self.enu_from_map).tolist()}

    def fix(self, pose: np.ndarray) -> GpsFix:
        return GpsFix(*self.degrees(pose[:3, 3]).tolist())


class Survey(NamedTuple):
    """The fixes of one frame. Up is the altitude, so the earth is flat, as it is to odometry."""

    origin: GpsFix
    rows: np.ndarray  # Of the nodes.
    points: np.ndarray
    sigmas: np.ndarray  # For each axis.
    shares: np.ndarray  # Of an independent measurement.
    has_altitude: np.ndarray

    def weights(self, points: np.ndarray) -> np.ndarray:
        """Given where the nodes are, east, north and up. Outliers are judged against the usual error."""
        squares = np.square((points - self.points) / self.sigmas)
        squares = squares[:, :2].sum(axis=1) + squares[:, 2] * self.has_altitude
        usual = max(1.0, float(np.median(squares)) / 2)
        return self.shares / usual / (1 + squares / (usual * _OUTLIER**2)) ** 2

    def fit(self, poses: np.ndarray) -> np.ndarray:
        """The earth's pose in the frame. Altitudes are too rough to level a small map, so z counts too."""
        points, precisions = poses[self.rows, :3, 3], self.sigmas[:, 0] ** -2.0
        weights, upright = self.shares, _MAYBE_UPRIGHT
        for _ in range(8):
            motion = rigid_fit(points, self.points, weights * precisions, np.diag([0, 0, upright**-2]))
            upright = _UPRIGHT if motion[2, 2] > math.cos(_MAYBE_UPRIGHT) else _MAYBE_UPRIGHT
            found = points @ motion[:3, :3].T + motion[:3, 3]
            weights = self.weights(found)
        return inverses(motion)


def survey(nodes: np.ndarray, rows: np.ndarray) -> Survey | None:
    """None if the fixes among these rows do not tell the heading."""
    rows = rows[np.isfinite(nodes["fix"][rows, 0])]
    fixes = nodes["fix"][rows]
    is_new = np.diff(fixes[:, :2], axis=0, prepend=np.nan).any(axis=1)  # A slow receiver repeats itself.
    rows, fixes = rows[is_new], fixes[is_new]
    if len(rows) < 3:
        return None
    latitude, longitude = fixes[np.argsort(fixes[:, 0], kind="stable")[len(rows) // 2], :2]
    has_altitude = np.isfinite(fixes[:, 2])
    has_altitude &= has_altitude.mean() > 0.5
    altitude = np.median(fixes[has_altitude, 2]) if has_altitude.any() else math.nan
    points = east_north_up(fixes[:, :2], (latitude, longitude))
    points[:, 2] = np.where(has_altitude, fixes[:, 2] - altitude, 0.0)
    level = np.where(fixes[:, 3] > 0, fixes[:, 3], _UNKNOWN_SIGMA).clip(0.01, 1e6)
    upright = np.where(fixes[:, 4] > 0, fixes[:, 4], 2 * level).clip(0.01, 1e6)
    if np.median(np.hypot(*(points - np.median(points, axis=0))[:, :2].T) / level) < _LEAST_SPREAD:
        return None
    sigmas = np.column_stack([level, level, np.where(has_altitude, upright, _NO_ALTITUDE_SIGMA)])
    seconds = np.nan_to_num(np.abs(np.diff(nodes["stamp"][rows], prepend=np.inf)), nan=1.0)
    shares = seconds.clip(0.01, _MEMORY) / _MEMORY
    return Survey(GpsFix(latitude, longitude, altitude), rows, points, sigmas, shares, has_altitude)
