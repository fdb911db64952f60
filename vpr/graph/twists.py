"""Stacks of poses and of twists. A twist is a small motion: translation, then rotation."""

import math

import numpy as np

from vpr.features.jit import kernel

_SMALL_ANGLE = 1e-4


def inverses(poses: np.ndarray) -> np.ndarray:
    inverted = np.zeros(poses.shape)
    inverted[..., :3, :3] = poses[..., :3, :3].swapaxes(-1, -2)
    inverted[..., :3, 3:] = -inverted[..., :3, :3] @ poses[..., :3, 3:]
    inverted[..., 3, 3] = 1
    return inverted


def differences(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The twist from each start to its end, in the start's frame."""
    return _differences(*(np.array(poses, np.float64, order="C", ndmin=3) for poses in (starts, ends)))


def exponentials(twists: np.ndarray) -> np.ndarray:
    return _exponentials(np.array(twists, np.float64, order="C", ndmin=2))


def rigid_fit(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, turned: np.ndarray | float = 0.0
) -> np.ndarray:
    """The motion that takes the points nearest their targets. `turned` adds a rotation to lean towards."""
    centre, target = (np.average(cloud, 0, weights) for cloud in (points, targets))
    left, _, right = np.linalg.svd(((targets - target).T * weights) @ (points - centre) + turned)
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    motion = np.eye(4)
    motion[:3, :3] = left @ right
    motion[:3, 3] = target - motion[:3, :3] @ centre
    return motion


def alignment(poses: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """As `rigid_fit`, for poses: their orientations settle what a line or a point leaves open."""
    turned = np.einsum("nij,nkj->ik", targets[:, :3, :3], poses[:, :3, :3])
    return rigid_fit(poses[:, :3, 3], targets[:, :3, 3], np.ones(len(poses)), turned)


@kernel
def relate(start: np.ndarray, end: np.ndarray, out: np.ndarray) -> None:
    """The top three rows of the end's pose in the start's frame."""
    for row in range(3):
        for column in range(4):
            total = 0.0
            for axis in range(3):
                total += start[axis, row] * (end[axis, column] - (start[axis, 3] if column == 3 else 0.0))
            out[row, column] = total


@kernel
def logarithm(pose: np.ndarray, twist: np.ndarray) -> None:
    x, y, z = pose[2, 1] - pose[1, 2], pose[0, 2] - pose[2, 0], pose[1, 0] - pose[0, 1]
    sine, cosine = math.sqrt(x * x + y * y + z * z) / 2, (pose[0, 0] + pose[1, 1] + pose[2, 2] - 1) / 2
    angle = math.atan2(sine, cosine)
    if cosine < 0 and sine < 1e-6:  # Half a turn: only the symmetric part still holds the axis.
        most = 0 if pose[0, 0] > max(pose[1, 1], pose[2, 2]) else 1 if pose[1, 1] > pose[2, 2] else 2
        x, y, z = pose[0, most] + (most == 0), pose[1, most] + (most == 1), pose[2, most] + (most == 2)
    scale = angle / max(math.sqrt(x * x + y * y + z * z), 1e-300)
    twist[3], twist[4], twist[5] = x * scale, y * scale, z * scale
    second = 1 / 12 if angle < _SMALL_ANGLE else (1 - angle / 2 / math.tan(angle / 2)) / angle**2
    twist[0], twist[1], twist[2] = _series(twist, pose[0, 3], pose[1, 3], pose[2, 3], -0.5, second)


@kernel
def _series(
    twist: np.ndarray, x: float, y: float, z: float, first: float, second: float
) -> tuple[float, float, float]:
    """The vector, plus so much of its cross product with the twist's rotation taken once, and twice."""
    a, b, c = twist[3], twist[4], twist[5]
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + first * u + second * (b * w - c * v),
        y + first * v + second * (c * u - a * w),
        z + first * w + second * (a * v - b * u),
    )


@kernel
def _differences(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    twists, relative = np.empty((len(starts), 6)), np.empty((4, 4))
    for index in range(len(starts)):
        relate(starts[index], ends[index], relative)
        logarithm(relative, twists[index])
    return twists


@kernel
def _exponentials(twists: np.ndarray) -> np.ndarray:
    poses = np.zeros((len(twists), 4, 4))
    for index in range(len(twists)):
        twist, pose = twists[index], poses[index]
        angle = math.sqrt(twist[3] ** 2 + twist[4] ** 2 + twist[5] ** 2)
        first, second, third = 1 - angle**2 / 6, 0.5, 1 / 6
        if angle >= _SMALL_ANGLE:
            first = math.sin(angle) / angle
            second, third = 2 * (math.sin(angle / 2) / angle) ** 2, (1 - first) / angle**2
        for axis in range(3):
            x, y, z = 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)
            pose[0, axis], pose[1, axis], pose[2, axis] = _series(twist, x, y, z, first, second)
        pose[0, 3], pose[1, 3], pose[2, 3] = _series(twist, twist[0], twist[1], twist[2], second, third)
        pose[3, 3] = 1
    return poses


@kernel
def whitening(covariances: np.ndarray) -> np.ndarray:
    """For each, the inverse of its Cholesky factor, which turns an error into sigmas."""
    roots, factor = np.zeros((len(covariances), 6, 6)), np.empty((6, 6))
    for index in range(len(covariances)):
        for row in range(6):
            for column in range(row + 1):
                rest = covariances[index, row, column]
                for k in range(column):
                    rest -= factor[row, k] * factor[column, k]
                factor[row, column] = math.sqrt(rest) if row == column else rest / factor[column, column]
            for column in range(row + 1):
                rest = 1.0 * (row == column)
                for k in range(column, row):
                    rest -= factor[row, k] * roots[index, k, column]
                roots[index, row, column] = rest / factor[row, row]
    return roots
