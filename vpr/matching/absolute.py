"""The pose, in another view, of points with known depth."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vpr.features.jit import kernel
from vpr.matching.views import View

_INLIER = 9.21  # Chi-squared with two degrees of freedom, at 99%.
_DISTRUSTED = 3
_BEHIND = 1e3  # The error, in sigmas, of a point behind the camera.
_SHARED_DEPTH_ERROR = 0.5  # What a slightly wrong calibration adds to all points alike, in sigmas of one.


@dataclass(frozen=True, eq=False, slots=True)
class Points:
    """Rays with z = 1 and inverse depths, which stay well behaved out to the horizon."""

    rays: np.ndarray
    inverse_depths: np.ndarray  # NaN where unknown.
    sigma: float  # Of an inverse depth.

    @property
    def near(self) -> np.ndarray:
        """Which points are measurably nearer than the horizon."""
        return self.inverse_depths > 3 * self.sigma

    def __getitem__(self, chosen: np.ndarray) -> "Points":
        return Points(self.rays[chosen], self.inverse_depths[chosen], self.sigma)


class Sightings(NamedTuple):
    points: Points
    pixels: np.ndarray  # Where each appears in the view ...
    sigmas: np.ndarray  # ... and how surely.
    view: View


def ransac_settings(threshold: float) -> cv2.UsacParams:
    """Seeded, and brief: a pose that needs many draws has too few inliers to be accepted."""
    settings = cv2.UsacParams()
    settings.threshold, settings.maxIterations, settings.confidence = threshold, 100, 0.99
    settings.randomGeneratorState, settings.loIterations = 0, 2
    return settings


def consensus_pose(seen: Sightings, least: int) -> np.ndarray | None:
    """PnP in RANSAC; None with fewer than `least` inliers."""
    points, pixels, _, view = seen
    ransac = ransac_settings(4)
    ransac.loMethod, ransac.final_polisher = cv2.LOCAL_OPTIM_NULL, cv2.NONE_POLISHER  # `refine` follows.
    found, _, turn, shift, inliers = cv2.solvePnPRansac(
        points.rays / points.inverse_depths[:, None], pixels, view.matrix, None, params=ransac
    )
    if not found or inliers is None or len(inliers) < least or not np.isfinite([turn, shift]).all():
        return None
    return moved(np.eye(4), np.concatenate([shift.ravel(), turn.ravel()]))


def moved(pose: np.ndarray, step: np.ndarray) -> np.ndarray:
    change = np.eye(4)
    change[:3, :3], change[:3, 3] = cv2.Rodrigues(step[3:6])[0], step[:3]
    return pose @ change


def project(pose: np.ndarray, points: Points, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Pixels in the view (NaN behind it), and their 2x3 derivatives by a point over its depth."""
    seen = points.rays @ pose[:3, :3].T + points.inverse_depths[:, None] * pose[:3, 3]
    seen[seen[:, 2] < 0.05] = np.nan
    slopes = np.zeros((len(seen), 2, 3))
    slopes[:, 0, 0] = slopes[:, 1, 1] = 1
    slopes[:, :, 2] = -seen[:, :2] / seen[:, 2:]
    return view.pixels(seen), slopes * (view.focal / seen[:, 2:])[:, :, None]


def errors(pose: np.ndarray, seen: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """Reprojection errors in sigmas, and their derivatives by the pose and by the shared depth error.

    An error in depth slides a point along its epipolar line, so errors in that direction count less.
    """
    points, pixels, sigmas, view = seen
    predicted, slopes = project(pose, points, view)
    offsets, slopes = (pixels - predicted) / sigmas[:, None], slopes / sigmas[:, None, None]
    return _whitened(offsets, slopes, pose, points.rays, points.inverse_depths, points.sigma)


@kernel
def _whitened(
    offsets: np.ndarray,
    slopes: np.ndarray,
    pose: np.ndarray,
    rays: np.ndarray,
    inverse_depths: np.ndarray,
    sigma: float,
) -> tuple[np.ndarray, np.ndarray]:
    residuals, jacobian = np.full((len(rays), 2), _BEHIND), np.zeros((len(rays), 2, 7))
    by_pose = np.empty((2, 4))  # The slopes times the rotation's columns, and times the position.
    for i in range(len(rays)):
        if np.isnan(offsets[i, 0]):
            continue
        for row in range(2):
            x, y, z = slopes[i, row, 0], slopes[i, row, 1], slopes[i, row, 2]
            for column in range(4):
                by_pose[row, column] = x * pose[0, column] + y * pose[1, column] + z * pose[2, column]
        slide = by_pose[0, 3] * sigma, by_pose[1, 3] * sigma
        stretch = np.sqrt(1 + slide[0] ** 2 + slide[1] ** 2)
        along = slide[0] * offsets[i, 0] + slide[1] * offsets[i, 1]
        # Derivatives at the measured depth would bias the pose; this is the depth that fits both views.
        fitted = inverse_depths[i] + sigma * along / stretch**2
        for row in range(2):
            discount = slide[row] / (stretch * (1 + stretch))
            residuals[i, row] = offsets[i, row] - discount * along
            for axis in range(3):
                sliding = slide[0] * by_pose[0, axis] + slide[1] * by_pose[1, axis]
                slope = by_pose[row, axis] - discount * sliding
                jacobian[i, row, axis] = slope * fitted
                second, third = (axis + 1) % 3, (axis + 2) % 3  # A turn's part is the ray cross the slope.
                jacobian[i, row, 3 + second] += rays[i, third] * slope
                jacobian[i, row, 3 + third] -= rays[i, second] * slope
            jacobian[i, row, 6] = slide[row] / stretch * _SHARED_DEPTH_ERROR
    return residuals, jacobian


def agreeing(residuals: np.ndarray) -> np.ndarray:
    return (residuals**2).sum(axis=1) < _INLIER


def refine(pose: np.ndarray, seen: Sightings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robust Gauss-Newton. Returns the pose, its covariance and which points agree with it."""
    for _ in range(8):
        residuals, jacobian = errors(pose, seen)
        weighted = (jacobian / (1 + (residuals**2).sum(axis=1) / 4)[:, None, None] ** 2).reshape(-1, 7)
        information = weighted.T @ jacobian.reshape(-1, 7) + np.diag([1e-6] * 6 + [1])
        step = np.linalg.solve(information[:6, :6], weighted[:, :6].T @ residuals.ravel())
        pose = moved(pose, step)
        if step @ information[:6, :6] @ step < 0.2:
            break
    covariance = sturdy_covariance(information, weighted.reshape(-1, 2, 7), jacobian)
    return pose, covariance[:6, :6], agreeing(residuals)


def sturdy_covariance(information: np.ndarray, weighted: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """Without the most influential points: beside a distant wall, one chance match can seem to fix a pose."""
    leverage = (weighted @ np.linalg.inv(information) * jacobian).sum(axis=(1, 2))
    strongest = np.argsort(leverage)[-_DISTRUSTED:]
    share = np.einsum("nri,nrj->ij", weighted[strongest], jacobian[strongest])
    return np.linalg.inv(information - share)
