"""A frame as the pose estimators need it: an ideal view, its keypoints and their depths."""

from dataclasses import dataclass, field, replace

import numpy as np

from vpr.features.keypoints import Keypoints, find_keypoints
from vpr.frame import Frame
from vpr.matching import views
from vpr.matching.absolute import Points
from vpr.matching.patches import disparities

_DISPARITY_SIGMA = 0.3  # Pixels.
_DISPARITY_REACH = 0.2  # Of the image's width.
_DEPTH_EDGE = 0.1  # A keypoint whose surroundings differ by this share of its depth has no one depth.
_AROUND = np.array([[0, 0], [-2, -2], [2, -2], [-2, 2], [2, 2]])


@dataclass(frozen=True, eq=False, slots=True)
class Sight:
    view: views.View
    keypoints: Keypoints
    points: Points
    _described: dict[bool, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def describe(self, oriented: bool) -> tuple[np.ndarray, np.ndarray]:
        if oriented not in self._described:
            self._described[oriented] = self.keypoints.describe(oriented)
        return self._described[oriented]

    def zoomed(self, factor: float) -> "Sight":
        """As it would be if the focal length were `factor` times the calibration's."""
        view = replace(self.view, focal=factor * self.view.focal)
        return replace(self, view=view, points=replace(self.points, rays=view.rays(self.keypoints.pixels)))

    def without_depth(self) -> "Sight":
        return replace(self, points=Points(self.points.rays, np.nan * self.points.inverse_depths, 0.0))


def is_stereo(frame: Frame) -> bool:
    """Whether its depths come from a calibrated pair."""
    camera = frame.camera
    has_pair = camera and camera.right and camera.left_from_right is not None and frame.right is not None
    return frame.depth is None and bool(has_pair)


def flat_sight(view: views.View) -> Sight:
    keypoints = find_keypoints(view.image)
    unknown = np.full(len(keypoints.pixels), np.nan)
    return Sight(view, keypoints, Points(view.rays(keypoints.pixels), unknown, 0.0))


def see(frame: Frame, depth_noise: float, left_from_right: np.ndarray | None, scale: float = 1.0) -> Sight:
    """The right image is used if `left_from_right` is given. `scale` multiplies all distances."""
    camera, factor = frame.camera, views.reduction(frame.image)
    assert camera
    left = views.reduced(frame.image, camera, factor)
    if frame.depth is not None:
        sight = flat_sight(views.undistorted(*left))
        found, sigma = 1 / (scale * _depths(sight, frame.depth)), depth_noise
    elif frame.right is not None and camera.right is not None and left_from_right is not None:
        right = views.reduced(frame.right, camera.right, factor)
        view, other, baseline = views.rectified(left, right, left_from_right)
        sight = flat_sight(view)
        span = scale * np.abs(baseline[:2] * view.focal).max()
        found, sigma = _disparities(sight, other.image, baseline) / span, _DISPARITY_SIGMA / span
    else:
        return flat_sight(views.undistorted(*left))
    return Sight(sight.view, sight.keypoints, Points(sight.points.rays, found, sigma))


def _depths(sight: Sight, depth: np.ndarray) -> np.ndarray:
    """The depth image shows what the real image does, at any resolution."""
    size = np.array(sight.view.image.shape[::-1])
    pixels = np.round(sight.keypoints.pixels).astype(int) + _AROUND[:, None]
    if sight.view.source is not None:
        pixels = sight.view.source[pixels[..., 1], pixels[..., 0]]
    inside = ((pixels >= 0) & (pixels <= size - 1)).all(axis=(0, 2))
    cells = ((pixels.clip(0, size - 1) + 0.5) * depth.shape[1::-1] / size).astype(int)
    depths = depth[cells[..., 1], cells[..., 0]].reshape(len(_AROUND), -1).astype(float)
    depths[~(np.isfinite(depths) & (depths > 0))] = np.nan
    # Opposite corners average out on a slope, however steep, and do not across an edge.
    bend = np.abs(depths[1:3] + depths[:2:-1] - 2 * depths[0]).max(axis=0)
    return np.where(inside & (bend < _DEPTH_EDGE * depths[0]), depths[0], np.nan)


def _disparities(sight: Sight, right: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Turn the pair so that the second camera is on the right, wherever it is mounted."""
    left, pixels = sight.view.image, sight.keypoints.pixels
    if abs(baseline[1]) > abs(baseline[0]):
        left, right, pixels = left.T, right.T, pixels[:, ::-1]
    if baseline.sum() < 0:
        left, right, pixels = left[:, ::-1], right[:, ::-1], pixels * [-1, 1] + [left.shape[1] - 1, 0]
    reach = int(_DISPARITY_REACH * left.shape[1])
    found = disparities(left.copy(), right.copy(), pixels.copy(), reach)
    return np.where(np.isinf(found), np.nan, found.clip(0))
