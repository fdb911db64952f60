"""The mount and the scale that make a camera's steps fit the odometry's, and how sure they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vpr.features.jit import float_kernel
from vpr.matching.constraint import Constraint
from vpr.matching.matrices import largest_sigma, product, rigid_inverse

# Odometry is first taken to err by this many metres and radians per root metre or radian, and by a share of
# each step. The residuals then correct that.
_DRIFT, _SHARE = 0.02, 0.03
_LEAST_NOISE = 0.5, 0.2
_PRIOR = np.array([2.0] * 3 + [1.0] * 3 + [1e6])  # Sigmas of the rotation, the lever and the scale.
_DIRECTION_SIGMA = 0.07  # Radians, of a step without scale.
_CLEAR_TURN = math.radians(3)
ROTATION, LEVER, SCALE = slice(0, 3), slice(3, 6), 6


class MotionPair(NamedTuple):
    odometry: np.ndarray  # The body's later pose in its earlier one ...
    seen: Constraint  # ... and the camera's.


class ScaleRatio(NamedTuple):
    """What the odometry measures over what the camera does."""

    value: float
    sigma: float

    def within(self, share: float, of: float = 1.0) -> bool:
        return abs(self.value - of) + 2 * self.sigma < share * of

    def beyond(self, share: float, of: float = 1.0) -> bool:
        return abs(self.value - of) - 3 * self.sigma > share * of


@dataclass(frozen=True, eq=False, slots=True)
class HandEyeFit:
    mount: np.ndarray  # Where the fit began.
    change: np.ndarray  # What it adds: a rotation vector and metres in the body's axes; then the scale.
    covariance: np.ndarray
    noise: np.ndarray  # Of the odometry's positions and rotations, over what was expected.
    misfit: float  # The usual residual, over the usual length of a step.
    leverages: np.ndarray  # How much each step adds to the others.

    def scale(self, lever_sigma: float) -> ScaleRatio:
        """On a circle a scale looks like a lever, so the given lever is held unless the steps refute it."""
        weights = np.linalg.inv(self.covariance[LEVER, LEVER] + lever_sigma**2 * np.eye(3))
        lever, coupling = self.change[LEVER], self.covariance[SCALE, LEVER]
        gain = coupling @ weights * (lever @ weights @ lever < 11.3)  # Chi-squared of three, at 99%.
        variance = self.covariance[SCALE, SCALE] - gain @ coupling
        return ScaleRatio(self.change[SCALE] - gain @ lever, math.sqrt(variance))

    def exceeds(self, part: slice, limit: float) -> bool:
        """Whether the change is surely over the limit, in some direction that the motion has tested."""
        change, covariance = self.change[part], self.covariance[part, part]
        axes = np.vstack([np.linalg.eigh(covariance)[1].T, change / (np.linalg.norm(change) + 1e-12)])
        return bool(
            (np.abs(axes @ change) - 3 * np.sqrt((axes @ covariance * axes).sum(axis=1)) > limit).any()
        )

    def sigma(self, part: slice) -> float:
        return largest_sigma(self.covariance[part, part])

    def effect(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The metres and radians that the mount's error adds to a camera's motion, and their sigmas."""
        slopes = _predict(self.mount, pose[None], _vectors(pose[None]), np.ones(1))[1][0]
        sigmas = list(map(largest_sigma, slopes @ self.covariance @ slopes.swapaxes(1, 2)))
        return np.array([math.hypot(*error) for error in (slopes @ self.change).tolist()]), np.array(sigmas)


def expected_error(metres: np.ndarray | float, radians: np.ndarray | float) -> np.ndarray:
    """Of a step of the odometry; the last axis is metres and radians."""
    walk = _DRIFT**2 * (metres + radians + 0.02)
    return np.sqrt([walk + (_SHARE * metres) ** 2, walk + (_SHARE * radians) ** 2]).T


def is_clear_turn(metres: np.ndarray | float, radians: np.ndarray | float, noise: float) -> np.ndarray:
    return radians > np.maximum(_CLEAR_TURN, 4 * noise * expected_error(metres, radians)[..., 1])


def turn_ratio(steps: Sequence[MotionPair], noise: float) -> ScaleRatio | None:
    """No mount changes an angle, but a wrong focal length does. None until there are a few clear turns."""
    poses = np.array([(step.odometry, step.seen.pose) for step in steps])
    told, seen = (np.linalg.norm(_vectors(poses[:, side]), axis=1) for side in (0, 1))
    metres = np.linalg.norm(poses[:, 0, :3, 3], axis=1)
    if (clear := is_clear_turn(metres, seen, noise)).sum() < 3:
        return None
    errors = noise * expected_error(metres, seen)[:, 1]
    ratios = told[clear] / seen[clear]
    value = float(np.median(ratios))
    spread = max(1.5 * np.median(np.abs(ratios - value)), np.median(errors[clear] / seen[clear]))
    return ScaleRatio(value, 1.25 * spread / math.sqrt(clear.sum()))


def fit(steps: Sequence[MotionPair], mount: np.ndarray, lengths_only: bool = False) -> HandEyeFit:
    """Robust Gauss-Newton. The lengths of steps are all that odometry without rotations can give."""
    odometry, seen = np.array([step.odometry for step in steps]), np.array([s.seen.pose for s in steps])
    told = np.stack([odometry[:, :3, 3], _vectors(odometry)], axis=1)  # Step, translation or rotation, xyz.
    shifts, turns = seen[:, :3, 3], _vectors(seen)
    metric = np.array([step.seen.has_scale for step in steps])
    lengths, seen_lengths = np.linalg.norm(told[:, 0], axis=1), np.linalg.norm(shifts, axis=1)
    used = np.column_stack([metric, 0 * metric] if lengths_only else [seen_lengths > 0, 1 + 0 * metric]) > 0
    scale = 1.0
    if metric.any():  # From the longer steps, since a turn on the spot moves only the camera.
        longer = metric & (seen_lengths >= np.median(seen_lengths[metric]))
        scale = float(np.median(lengths[longer] / (seen_lengths[longer] + 1e-9)))
    sigmas = expected_error(lengths, np.linalg.norm(turns, axis=1))
    vague = np.where(
        metric, [scale * position_sigma(step.seen) for step in steps], _DIRECTION_SIGMA * lengths
    )
    sigmas[:, 0] = np.hypot(sigmas[:, 0], vague)

    found = mount.copy()
    if not lengths_only:
        found[:3, :3] = (
            _aligned(told, np.stack([shifts, turns], axis=1) @ mount[:3, :3].T, sigmas) @ mount[:3, :3]
        )
    axes = 1 if lengths_only else 3
    for _ in range(8):
        # A step without scale is as long as the odometry says that the camera's was.
        swing = _predict(found, seen, turns, np.zeros(len(seen)))[0][:, 0]
        scales = np.where(metric, scale, np.linalg.norm(told[:, 0] - swing, axis=1))
        predicted, slopes = _predict(found, seen, turns, scales)
        along = shifts @ found[:3, :3].T
        slopes[metric, 0, :, SCALE] = along[metric]
        slopes[~metric, 0] -= along[~metric, :, None] * (along[~metric, None] @ slopes[~metric, 0])
        residuals = told - predicted
        if lengths_only:
            residuals = (np.linalg.norm(told, axis=2) - np.linalg.norm(predicted, axis=2))[..., None]
            slopes = _unit(predicted)[:, :, None] @ slopes
        sizes = np.linalg.norm(residuals, axis=2)
        noise = np.array([_noise((sizes / sigmas)[used[:, k], k], axes, _LEAST_NOISE[k]) for k in (0, 1)])
        weights = used / ((noise * sigmas) ** 2 + sizes**2 / (6 * axes))
        parts = np.einsum("nk,nkai,nkaj->nij", weights, slopes, slopes)
        covariance = np.linalg.inv(parts.sum(axis=0) + np.diag(_PRIOR**-2))
        pull = np.einsum("nk,nkai,nka->i", weights, slopes, residuals)
        update = covariance @ (pull - _change(mount, found, scale - 1) / _PRIOR**2)
        found[:3, :3] = cv2.Rodrigues(update[ROTATION])[0] @ found[:3, :3]
        found[:3, 3] += update[LEVER]
        scale += update[SCALE]
    misfit = np.median(sizes[:, 0]) / (np.median(lengths) + 1e-9)
    return HandEyeFit(
        mount, _change(mount, found, scale), covariance, noise, misfit, (parts * covariance).sum((1, 2))
    )


def position_sigma(seen: Constraint) -> float:
    return 0.0 if seen.information is None else largest_sigma(np.linalg.inv(seen.information)[:3, :3])


@float_kernel
def _predict(
    mount: np.ndarray, seen: np.ndarray, turns: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The body's translations and rotation vectors (N x 2 x 3), and their derivatives by the mount."""
    predicted, slopes = np.zeros((len(seen), 2, 3)), np.zeros((len(seen), 2, 3, 7))
    for n in range(len(seen)):
        step = seen[n].copy()
        for i in range(3):
            step[i, 3] *= scales[n]
            predicted[n, 1, i] = (
                mount[i, 0] * turns[n, 0] + mount[i, 1] * turns[n, 1] + mount[i, 2] * turns[n, 2]
            )
        body = product(product(mount, step), rigid_inverse(mount))
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            predicted[n, 0, i], swing = body[i, 3], mount[i, 3] - body[i, 3]
            slopes[n, 0, k, j] += swing
            slopes[n, 0, j, k] -= swing
            slopes[n, 1, k, j], slopes[n, 1, j, k] = -predicted[n, 1, i], predicted[n, 1, i]
            for row in range(3):
                slopes[n, 0, row, i] += body[row, k] * mount[j, 3] - body[row, j] * mount[k, 3]
                slopes[n, 0, row, 3 + i] = (row == i) - body[row, i]
    return predicted, slopes


def _aligned(told: np.ndarray, seen: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """The rotation that lines the directions up, with a limit to the say of any one, such as a jump's."""
    weights = np.minimum(np.linalg.norm(told, axis=2) / sigmas, 10) ** 2
    left, _, right = np.linalg.svd(np.einsum("nk,nki,nkj->ij", weights, _unit(told), _unit(seen)) + np.eye(3))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def _noise(sizes: np.ndarray, axes: int, least: float) -> float:
    """A few steps fit well whatever the noise, so they cannot show that it is small."""
    if not len(sizes):
        return 1.0
    usual = np.median(sizes) / (0.67 if axes == 1 else 1.54) * math.sqrt(1 + 4 / (axes * len(sizes)))
    return max(usual, least, min(1.0, 6 / len(sizes)) ** 2)


def _change(mount: np.ndarray, found: np.ndarray, scale: float) -> np.ndarray:
    turn = cv2.Rodrigues(found[:3, :3] @ mount[:3, :3].T)[0].ravel()
    return np.array([*turn, *found[:3, 3] - mount[:3, 3], scale])


def _vectors(poses: np.ndarray) -> np.ndarray:
    return np.array([cv2.Rodrigues(pose[:3, :3])[0].ravel() for pose in poses])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
