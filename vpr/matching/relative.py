"""Rotation and direction of travel between two views of points whose depth is unknown."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vpr.geometry import cross_matrix, rotation_angle
from vpr.matching.absolute import agreeing, ransac_settings, sturdy_covariance

_INLIER = 2.5  # Sigmas from the epipolar line.
_AS_GOOD = 0.9  # A model with this share of the best one's inliers cannot be ruled out.
_SAME_ROTATION = math.radians(2)
_SAME_DIRECTION = math.radians(10)


class Motion(NamedTuple):
    """Takes the first view's points to the second's."""

    rotation: np.ndarray
    direction: np.ndarray  # Zero where the views have too little parallax to tell.
    inliers: int
    rotation_sigma: float
    direction_sigma: float = 0.0


def relative_motion(first: np.ndarray, second: np.ndarray, sigmas: np.ndarray) -> Motion | None:
    """From matched rays with z = 1. None if nothing fits, or if two different motions do."""
    ransac, identity = ransac_settings(_INLIER * float(np.median(sigmas))), np.eye(3)
    pairs = first[:, :2].copy(), second[:, :2].copy()
    starts, turned = [], None
    essential, _ = cv2.findEssentialMat(*pairs, identity, identity, np.zeros(4), np.zeros(4), ransac)
    if essential is not None:
        *twins, direction = cv2.decomposeEssentialMat(essential[:3])
        starts.append((max(twins, key=lambda rotation: np.sum(first @ rotation.T * second)), direction))
    # A plane fits two essential matrices; its homography gives both.
    homography, flat = cv2.findHomography(*pairs, ransac)
    if homography is not None:
        turned = _pure_rotation(first, second, sigmas, flat.ravel() > 0)
        _, rotations, directions, _ = cv2.decomposeHomographyMat(homography, identity)
        starts += list(zip(rotations, directions, strict=True))[::2]  # The rest differ in sign only.

    motions = [
        _refine(rotation, direction.ravel(), first, second, sigmas)
        for rotation, direction in starts
        if np.isfinite(rotation).all() and np.linalg.norm(direction) > 1e-9
    ]
    best = max(motions, key=lambda motion: motion.inliers, default=None)
    if best is None or (turned and turned.inliers >= _AS_GOOD * best.inliers):
        return turned
    rivals = [motion for motion in motions if motion.inliers >= _AS_GOOD * best.inliers]
    if any(rotation_angle(rival.rotation.T @ best.rotation) > _SAME_ROTATION for rival in rivals):
        return None
    disputed = any(rival.direction @ best.direction < math.cos(_SAME_DIRECTION) for rival in rivals)
    if disputed or 3 * best.direction_sigma > _SAME_DIRECTION:
        return best._replace(direction=np.zeros(3))
    return best


def largest_sigma(covariance: np.ndarray) -> float:
    return math.sqrt(abs(np.linalg.eigvalsh(covariance)[-1]))


def _pure_rotation(first: np.ndarray, second: np.ndarray, sigmas: np.ndarray, inliers: np.ndarray) -> Motion:
    units = [rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (first, second)]
    for _ in range(2):
        left, _, right = np.linalg.svd(units[1][inliers].T @ units[0][inliers])
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        inliers = agreeing((units[0] @ rotation.T - units[1]) / sigmas[:, None])
    # In a narrow view a sideways step looks like a turn, so allow for one in the uncertainty.
    worst = 0.0
    for step in np.eye(3)[:2]:
        jacobian = _epipolar(rotation, step, first[inliers], second[inliers], sigmas[inliers])[1][:, :3]
        worst = max(worst, largest_sigma(np.linalg.inv(jacobian.T @ jacobian + 1e-6 * np.eye(3))))
    return Motion(rotation, np.zeros(3), int(inliers.sum()), worst)


def _epipolar(
    rotation: np.ndarray, direction: np.ndarray, first: np.ndarray, second: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Distances from the epipolar lines in sigmas, and their derivatives by a turn and by the direction."""
    turned = first @ rotation.T
    lines = turned @ cross_matrix(direction).T
    scale = 1 / (sigmas * (np.hypot(lines[:, 0], lines[:, 1]) + 1e-9))
    distances = (lines * second).sum(axis=1) * scale
    nearest = second - (distances * scale * sigmas**2)[:, None] * lines * [1, 1, 0]
    jacobian = np.hstack([np.cross(turned, nearest @ cross_matrix(direction)), np.cross(turned, nearest)])
    return distances, jacobian * scale[:, None]


def _refine(
    rotation: np.ndarray, direction: np.ndarray, first: np.ndarray, second: np.ndarray, sigmas: np.ndarray
) -> Motion:
    direction = direction / np.linalg.norm(direction)
    for _ in range(6):
        distances, jacobian = _epipolar(rotation, direction, first, second, sigmas)
        weighted = jacobian / (1 + distances[:, None] ** 2 / 4) ** 2
        information = weighted.T @ jacobian + 1e-6 * np.eye(6)
        information[3:, 3:] += 1e9 * np.outer(direction, direction)  # Its length is not to change.
        step = -np.linalg.solve(information, weighted.T @ distances)
        rotation, direction = cv2.Rodrigues(step[:3])[0] @ rotation, direction + step[3:]
        direction /= np.linalg.norm(direction)
        if step @ information @ step < 0.2:
            break
    # Parallax in sigmas: negative for a point that would lie behind the cameras.
    normals = second @ cross_matrix(direction)
    parallax = (np.cross(first @ rotation.T, second) * normals).sum(axis=1)
    parallax /= sigmas * (np.linalg.norm(normals, axis=1) + 1e-9)
    ahead, behind = (np.sum((np.abs(distances) < _INLIER) & (sign * parallax > -_INLIER)) for sign in (1, -1))
    covariance = sturdy_covariance(information, weighted[:, None], jacobian[:, None])
    spreads = largest_sigma(covariance[:3, :3]), largest_sigma(covariance[3:, 3:])
    return Motion(rotation, direction if ahead >= behind else -direction, int(max(ahead, behind)), *spreads)
