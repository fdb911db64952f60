"""How odometry errs: as a random walk over the metres plus the radians moved, whatever the frame rate."""

import math

import numpy as np

from vpr.config.graph import GraphSettings
from vpr.geometry import cross_matrix, rotation_angle

LEAST_MOTION = 1e-3  # Keeps the weight of a step finite when the body stood still.

# How far the log variances may lie from the settings': all together, by kind, and each on its own.
_PRIOR = np.linalg.inv(2.0**2 + 1.5**2 * np.kron(np.eye(2), np.ones((3, 3))) + 0.7**2 * np.eye(6))
_RANGE = math.log(1e3)


def stated_noise(settings: GraphSettings) -> np.ndarray:
    return np.square([settings.translation_sigma, math.radians(settings.rotation_sigma)]).repeat(3)


def motion_of(step: np.ndarray) -> float:
    return math.hypot(*step[:3, 3].tolist()) + rotation_angle(step)


def step_roots(steps: np.ndarray, motions: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The square roots of the information. Errors of heading arise along the step, on average half way."""
    half = np.einsum("nji,nj->ni", steps[:, :3, :3], steps[:, :3, 3]) / 2
    variances, squares = noise * motions[:, None], half * half / 3
    for axis, (first, second) in enumerate(((1, 2), (2, 0), (0, 1))):
        variances[:, axis] += variances[:, 3 + first] * squares[:, second]
        variances[:, axis] += variances[:, 3 + second] * squares[:, first]
    weights, roots = variances**-0.5, np.zeros((len(steps), 6, 6))
    roots[:, range(6), range(6)] = weights
    for axis, (first, second) in enumerate(((1, 2), (2, 0), (0, 1))):
        roots[:, axis, 3 + first] = -weights[:, axis] * half[:, second]
        roots[:, axis, 3 + second] = weights[:, axis] * half[:, first]
    return roots


def step_covariance(step: np.ndarray, motion: float, noise: np.ndarray) -> np.ndarray:
    """The same model for one step, on the right of its end."""
    lever = -cross_matrix(step[:3, 3] @ step[:3, :3])
    swing, covariance = lever * (noise[3:] * motion), np.diag(noise * motion)
    covariance[:3, :3] += swing @ lever.T / 3
    covariance[:3, 3:], covariance[3:, :3] = swing / 2, swing.T / 2
    return covariance


def refined_noise(
    noise: np.ndarray, stated: np.ndarray, squares: np.ndarray, redundancies: np.ndarray
) -> np.ndarray:
    """One step towards the likeliest variances, from the sums of squared errors and what they should be."""
    away, weights = np.log(noise / stated), redundancies / 2
    pull = weights * np.log((squares + 1e-9) / (redundancies + 1e-9))
    step = np.linalg.solve(np.diag(weights) + _PRIOR, pull - _PRIOR @ away)
    return stated * np.exp(np.clip(away + np.clip(step, -2, 2), -_RANGE, _RANGE))
