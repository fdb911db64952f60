"""From a frame and a stored place to a constraint, or to a refusal."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vpr.config.metric import MetricSettings
from vpr.frame import Camera, Frame
from vpr.geometry import as_pose
from vpr.loops.metric import absolute
from vpr.loops.metric.keypoints import STEP, match
from vpr.loops.metric.patches import align
from vpr.loops.metric.relative import largest_sigma, relative_motion
from vpr.loops.metric.sight import Sight, flat_sight, see
from vpr.loops.metric.stored import SMALLEST_SIDE, pack_view, unpack_view
from vpr.loops.metric.views import reduction
from vpr.loops.result import Constraint

_MATCHES = 200  # The most that are used of the descriptor matches ...
_PATCHES = 250  # ... and of the points that a pose predicts.
_KEYPOINT_SIGMA = 0.7  # Pixels of the keypoint's level.
_PATCH_SIGMA = 0.5  # Pixels of the level that the patch was aligned at.
_CORRELATION = 2.5  # Neighbouring patches err alike, so a pose's sigma is this many times the formal one.
_CALIBRATION_SIGMAS = np.array([0.005] * 3 + [math.radians(0.1)] * 3)  # No pose is surer than these.


class _Matches(NamedTuple):
    query: np.ndarray
    place: np.ndarray
    turns: np.ndarray  # Radians from each of the query's keypoints to its partner.


class MetricEstimator:
    """Only the query needs depth or stereo: its points are located in the place's image."""

    def __init__(self, settings: MetricSettings) -> None:
        self.settings = settings
        self._last: tuple[Frame, Sight] | None = None  # One frame is often tried against several places.

    def pack(self, frame: Frame) -> bytes | None:
        """What to keep with a place, so that `estimate` can be given it later."""
        if frame.camera is None or not self.settings.enabled:
            return None
        return pack_view(frame.image, frame.camera, 1024 * self.settings.place_kilobytes)

    def estimate(self, frame: Frame, packed: bytes) -> Constraint | None:
        """The frame's camera in the place's, or None if the geometry does not hold."""
        too_small = min(frame.image.shape[:2]) // reduction(frame.image) < SMALLEST_SIDE
        if frame.camera is None or not self.settings.enabled or too_small:
            return None
        if (view := unpack_view(packed)) is None:
            return None
        if self._last is None or self._last[0] is not frame:
            self._last = frame, see(frame, frame.camera, self.settings.depth_noise)
        query, place = self._last[1], flat_sight(view)
        has_depth = np.sum(query.points.near) >= self.settings.min_inliers
        # Upright descriptors stand a change of light better; oriented ones find a camera that has rolled.
        for oriented in (False, True):
            (ours, our_angles), (theirs, their_angles) = query.describe(oriented), place.describe(oriented)
            first, second = match(ours, theirs)
            matches = _Matches(first, second, their_angles[second] - our_angles[first])
            constraint = (self._with_scale if has_depth else self._without_scale)(query, place, matches)
            if constraint is not None:
                return constraint
        return None

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than at the first loop."""
        noise = np.random.default_rng(0).integers(0, 256, (30, 44), np.uint8)
        wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
        matrix = np.array([[200, 0, 128], [0, 200, 90], [0, 0, 1.0]])
        camera = Camera(matrix, right=Camera(matrix), left_from_right=as_pose([0.1, 0, 0]))
        frame = Frame(wall[:, :-8], right=wall[:, 8:], camera=camera)
        self.estimate(frame, self.pack(frame) or b"")

    def _with_scale(self, query: Sight, place: Sight, matches: _Matches) -> Constraint | None:
        settings, view = self.settings, place.view
        usable = np.flatnonzero(query.points.near[matches.query])[:_MATCHES]
        if len(usable) < settings.min_inliers:
            return None
        partners = matches.place[usable]
        matched = query.points[matches.query[usable]], place.keypoints.pixels[partners]
        sigmas = _KEYPOINT_SIGMA * STEP ** place.keypoints.levels[partners]
        pose = absolute.consensus_pose(*matched, view, settings.min_inliers // 2)
        if pose is None:
            return None
        pose, _, inliers = absolute.refine(pose, *matched, sigmas, view)
        if inliers.sum() < settings.min_inliers:
            return None

        # Look for every point that the pose puts in view: for accuracy, and to see how many are there.
        predicted, slopes = absolute.project(pose, query.points, view)
        margin, size = 10, np.array(view.image.shape[::-1])
        visible = np.flatnonzero(((predicted > margin) & (predicted < size - margin)).all(axis=1))[:_PATCHES]
        warps = slopes[visible] @ pose[:3, :2] / query.view.focal
        pixels, scales, found = align(query.keypoints, visible, place.keypoints, predicted[visible], warps)
        pose, covariance, confirmed = absolute.refine(
            pose, query.points[visible[found]], pixels[found], _PATCH_SIGMA * scales[found], view
        )
        # Some patch fits wherever one is expected, so only matches made without the pose count as support.
        support = int(absolute.agreeing(absolute.errors(pose, *matched, sigmas, view)[0]).sum())
        covariance *= _CORRELATION**2
        if (
            support < settings.min_inliers
            or confirmed.sum() < settings.min_agreement * len(visible)
            or largest_sigma(covariance[:3, :3]) > settings.max_position_sigma
            or largest_sigma(covariance[3:, 3:]) > math.radians(settings.max_rotation_sigma)
        ):
            return None
        axes = np.kron(np.eye(2), query.view.rotation)
        information = np.linalg.inv(axes @ covariance @ axes.T + np.diag(_CALIBRATION_SIGMAS**2))
        pose[:3, :3] = pose[:3, :3] @ query.view.rotation.T
        return Constraint(pose, True, support, (information + information.T) / 2)

    def _without_scale(self, query: Sight, place: Sight, matches: _Matches) -> Constraint | None:
        settings = self.settings
        ours, theirs, turns = (column[:_MATCHES] for column in matches)
        zoom = STEP ** (place.keypoints.levels[theirs] - query.keypoints.levels[ours])
        cos, sin = zoom * np.cos(turns), zoom * np.sin(turns)
        warps = np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)
        guesses = place.keypoints.pixels[theirs]
        pixels, scales, found = align(query.keypoints, ours, place.keypoints, guesses, warps)
        if found.sum() < settings.min_inliers:
            return None
        sigmas = _PATCH_SIGMA * scales[found] / place.view.focal.mean()
        motion = relative_motion(query.points.rays[ours[found]], place.view.rays(pixels[found]), sigmas)
        if (
            motion is None
            or motion.inliers < max(settings.min_inliers, settings.min_agreement * found.sum())
            or _CORRELATION * motion.rotation_sigma > math.radians(settings.max_rotation_sigma)
        ):
            return None
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = motion.rotation @ query.view.rotation.T, motion.direction
        return Constraint(pose, False, motion.inliers, None)
