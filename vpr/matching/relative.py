"""Rotation and direction of travel between two views of points whose depth is unknown."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from vpr.geometry import invert, rotation_angle
from vpr.matching.bundle import INLIER, RATIO, PosedView, adjust, ours, theirs
from vpr.matching.descriptors import DISTINCT
from vpr.matching.features import Features
from vpr.matching.matrices import largest_sigma

_FEWEST_DRAWN, _MOST_DRAWN = 40, 150
_CLEAR = 0.7  # With a smaller share of inliers, one round of RANSAC may have missed the best motion.
_AS_GOOD = 0.9  # A model with this share of the best one's inliers cannot be ruled out.
_SAME_ROTATION = math.radians(2)
_SAME_DIRECTION = math.radians(10)
_BASELINE = 0.3  # Any length would do at which the points lie at usual depths.


class Motion(NamedTuple):
    """Takes the first view's points to the second's."""

    rotation: np.ndarray
    direction: np.ndarray  # Zero where the views have too little parallax to tell.
    inliers: np.ndarray  # For each pair.
    rotation_sigma: float  # Infinite if another motion fits as well.
    direction_sigma: float = 0.0

    @property
    def support(self) -> int:
        return int(np.count_nonzero(self.inliers))


def relative_motion(first: Features, second: Features, pairs: np.ndarray) -> Motion | None:
    """None if nothing fits."""
    if len(pairs) < 8:
        return None
    pairs = pairs.copy()
    ours(pairs)[:, 3:] = theirs(pairs)[:, 3:] = 0
    count = np.clip(2 * np.count_nonzero(pairs[:, RATIO] < DISTINCT), _FEWEST_DRAWN, _MOST_DRAWN)
    starts, turned = list(_essential(pairs[:count], 0)), None
    # A plane fits two essential matrices; its homography gives both.
    homography, on_plane = cv2.findHomography(*_flat(pairs[:count]), _ransac_settings(pairs[:count], 0))
    if homography is not None:
        turned = _pure_rotation(pairs, np.flatnonzero(on_plane))
        _, rotations, directions, _ = cv2.decomposeHomographyMat(homography, np.eye(3))
        starts += list(zip(rotations, directions, strict=True))[::2]  # The rest differ in sign only.

    def refined(starts: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[Motion]:
        return [
            _refine(first, second, pairs, rotation, direction.ravel())
            for rotation, direction in starts
            if np.isfinite(rotation).all() and np.linalg.norm(direction) > 1e-9
        ]

    motions = refined(starts)
    if max((motion.support for motion in motions), default=0) < _CLEAR * len(pairs):
        motions += refined(
            start for seed in (1, 2) for start in _essential(pairs[: seed * _MOST_DRAWN], seed)
        )
    best = max(motions, key=lambda motion: motion.support, default=None)
    if turned and (best is None or turned.support >= _AS_GOOD * best.support):
        # In a narrow view a sideways step looks like a turn, so allow for one in the uncertainty.
        steps = (
            _refine(first, second, pairs[turned.inliers], turned.rotation, step) for step in np.eye(3)[:2]
        )
        return turned._replace(rotation_sigma=max(step.rotation_sigma for step in steps))
    if best is None:
        return None
    rivals = [motion for motion in motions if motion.support >= _AS_GOOD * best.support]
    if any(rotation_angle(rival.rotation.T @ best.rotation) > _SAME_ROTATION for rival in rivals):
        return best._replace(rotation_sigma=math.inf)
    disputed = any(rival.direction @ best.direction < math.cos(_SAME_DIRECTION) for rival in rivals)
    if disputed or 1.5 * best.direction_sigma > _SAME_DIRECTION:
        return best._replace(direction=np.zeros(3))
    return best


def along(pose: np.ndarray, sigma: float) -> np.ndarray:
    """The information of a pose of which little but the length is known."""
    length = np.linalg.norm(pose[:3, 3])
    direction, information = pose[:3, 3] @ pose[:3, :3] / length, np.diag([length**-2] * 3 + [4.0] * 3)
    information[:3, :3] += np.outer(direction, direction) / sigma**2
    return information


def _essential(pairs: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rotation and direction, if any."""
    ideal = np.eye(3), np.eye(3), np.zeros(4), np.zeros(4)
    essential, _ = cv2.findEssentialMat(*_flat(pairs), *ideal, _ransac_settings(pairs, seed))
    if essential is not None:
        *twins, direction = cv2.decomposeEssentialMat(essential[:3])
        before, after = _units(pairs)
        yield max(twins, key=lambda rotation: np.sum(before @ rotation.T * after)), direction


def _ransac_settings(pairs: np.ndarray, seed: int) -> cv2.UsacParams:
    """Brief: a motion that needs many draws has too few inliers to be accepted."""
    settings = cv2.UsacParams()
    settings.threshold, settings.confidence = 2 * float(np.median(_sigmas(pairs))), 0.99
    settings.randomGeneratorState, settings.maxIterations, settings.loIterations = seed, 100, 2
    return settings


def _flat(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ours(pairs)[:, :2].copy(), theirs(pairs)[:, :2].copy()


def _sigmas(pairs: np.ndarray) -> np.ndarray:
    return np.hypot(ours(pairs)[:, 2], theirs(pairs)[:, 2])


def _units(pairs: np.ndarray) -> np.ndarray:
    rays = np.ones((2, len(pairs), 3))
    rays[..., :2] = ours(pairs)[:, :2], theirs(pairs)[:, :2]
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)


def _pure_rotation(pairs: np.ndarray, inliers: np.ndarray) -> Motion:
    (before, after), sigmas = _units(pairs), _sigmas(pairs)
    for _ in range(2):
        left, _, right = np.linalg.svd(after[inliers].T @ before[inliers])
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        inliers = ((before @ rotation.T - after) ** 2).sum(axis=1) < INLIER * sigmas**2
    return Motion(rotation, np.zeros(3), inliers, 0.0)


def _refine(
    first: Features, second: Features, pairs: np.ndarray, rotation: np.ndarray, direction: np.ndarray
) -> Motion:
    before, after = _units(pairs[:_FEWEST_DRAWN])
    # The sign that puts most points in front.
    ahead = (
        np.sign(np.sum(np.cross(before @ rotation.T, after) * np.cross(after, direction), axis=1)).sum() >= 0
    )
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = (
        rotation,
        direction * (_BASELINE if ahead else -_BASELINE) / np.linalg.norm(direction),
    )
    pose = invert(pose)
    solution = adjust(first, [PosedView(second, pose, along(pose, _BASELINE / 100))], pairs, None, 2)
    pose, covariance = solution.poses[1], solution.pose_covariance(1)
    length = np.linalg.norm(pose[:3, 3])
    spreads = largest_sigma(covariance[3:, 3:]), largest_sigma(covariance[:3, :3]) / length
    return Motion(pose[:3, :3], pose[:3, 3] / length, solution.errors < INLIER, *spreads)
