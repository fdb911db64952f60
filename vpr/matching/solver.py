"""From two views to a constraint, or to a refusal."""

import math
from collections.abc import Iterator

import numpy as np

from vpr.config.metric import MetricSettings
from vpr.features.keypoints import STEP
from vpr.matching import absolute
from vpr.matching.constraint import Constraint
from vpr.matching.descriptors import match
from vpr.matching.patches import align
from vpr.matching.relative import largest_sigma, relative_motion
from vpr.matching.sight import Sight

_MATCHES = 200  # The most that are used of the descriptor matches ...
_PATCHES = 250  # ... and of the points that a pose predicts.
_TILES = 6
_KEYPOINT_SIGMA = 0.7  # Pixels of the keypoint's level.
_PATCH_SIGMA = 0.5  # Pixels of the level that the patch was aligned at.
_CORRELATION = 2.5  # Neighbouring patches err alike, so a pose's sigma is this many times the formal one.
_CALIBRATION_SIGMAS = np.array([0.005] * 3 + [math.radians(0.1)] * 3)  # No pose is surer than these.


class PoseSolver:
    """Only the query needs depth or stereo: its points are located in the place's image."""

    def __init__(self, settings: MetricSettings) -> None:
        self.settings = settings

    def solve(self, query: Sight, place: Sight) -> Constraint | None:
        """The query's camera in the place's, or None if the geometry does not hold."""
        if query.points.near.sum() < self.settings.min_inliers:
            return self._without_scale(query, place)
        consensus = self._consensus(query, place)
        return self._verified(query, place, *consensus) if consensus else None

    def _consensus(self, query: Sight, place: Sight) -> tuple[np.ndarray, absolute.Sightings] | None:
        """A rough pose that enough keypoint matches agree with, and all the matches."""
        least = self.settings.min_inliers
        for ours, theirs, _ in _matchings(query, place):
            usable = np.flatnonzero(query.points.near[ours])[:_MATCHES]
            if len(usable) < least:
                continue
            ours, theirs = ours[usable], theirs[usable]
            sigmas = _KEYPOINT_SIGMA * STEP ** place.keypoints.levels[theirs]
            matched = absolute.Sightings(
                query.points[ours], place.keypoints.pixels[theirs], sigmas, place.view
            )
            if (pose := absolute.consensus_pose(matched, least // 2)) is not None:
                pose, covariance, inliers = absolute.refine(pose, matched)
                if inliers.sum() >= least:
                    return (pose, matched) if self._is_sure(covariance) else None
        return None

    def _verified(
        self, query: Sight, place: Sight, pose: np.ndarray, matched: absolute.Sightings
    ) -> Constraint | None:
        settings, view = self.settings, place.view
        # Look for every point that the pose puts in view: for accuracy, and to see how many are there.
        predicted, slopes = absolute.project(pose, query.points, view)
        margin, size = 10, np.array(view.image.shape[::-1])
        visible = np.flatnonzero(((predicted > margin) & (predicted < size - margin)).all(axis=1))[:_PATCHES]
        if len(visible) < settings.min_inliers:
            return None
        warps = slopes[visible] @ pose[:3, :2] / query.view.focal
        pixels, scales, found = align(query.keypoints, visible, place.keypoints, predicted[visible], warps)
        aligned = absolute.Sightings(
            query.points[visible[found]], pixels[found], _PATCH_SIGMA * scales[found], view
        )
        pose, covariance, confirmed = absolute.refine(pose, aligned)
        covariance *= _CORRELATION**2
        # Some patch fits wherever one is expected, so only matches made without the pose count as support.
        inliers = absolute.agreeing(absolute.errors(pose, matched)[0])
        # A moved object agrees in one part of the view; in other light few points do, but all over it.
        expected, supported = (
            set(pixels * _TILES // size @ [1, _TILES])
            for pixels in (predicted[visible], matched.pixels[inliers])
        )
        agreement = (confirmed.sum() / len(visible) + len(expected & supported) / len(expected)) / 2
        if (
            inliers.sum() < settings.min_inliers
            or agreement < settings.min_agreement
            or not self._is_sure(covariance)
        ):
            return None
        axes = np.kron(np.eye(2), query.view.rotation)
        information = np.linalg.inv(axes @ covariance @ axes.T + np.diag(_CALIBRATION_SIGMAS**2))
        pose[:3, :3] = pose[:3, :3] @ query.view.rotation.T
        return Constraint(pose, True, int(inliers.sum()), (information + information.T) / 2)

    def _is_sure(self, covariance: np.ndarray) -> bool:
        metres, radians = largest_sigma(covariance[:3, :3]), largest_sigma(covariance[3:, 3:])
        return (
            metres <= self.settings.max_position_sigma
            and math.degrees(radians) <= self.settings.max_rotation_sigma
        )

    def _without_scale(self, query: Sight, place: Sight) -> Constraint | None:
        settings = self.settings
        for matching in _matchings(query, place):
            ours, theirs, turns = (column[:_MATCHES] for column in matching)
            zoom = STEP ** (place.keypoints.levels[theirs] - query.keypoints.levels[ours])
            cos, sin = zoom * np.cos(turns), zoom * np.sin(turns)
            warps = np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)
            guesses = place.keypoints.pixels[theirs]
            pixels, scales, found = align(query.keypoints, ours, place.keypoints, guesses, warps)
            if found.sum() >= settings.min_inliers:
                break
        else:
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


def _matchings(query: Sight, place: Sight) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The query's keypoints, their partners in the place, and the radians that each has turned by.

    Upright descriptors stand a change of light better; oriented ones find a camera that has rolled.
    """
    for oriented in (False, True):
        (first, first_angles), (second, second_angles) = query.describe(oriented), place.describe(oriented)
        ours, theirs = match(first, second)
        yield ours, theirs, second_angles[theirs] - first_angles[ours]
