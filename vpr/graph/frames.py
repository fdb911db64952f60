"""The corrected pose of any frame, from the keyframes on either side of it."""

import numpy as np

from vpr.graph.solution import Solution
from vpr.graph.twists import differences, exponentials, inverses


def corrected(
    solution: Solution, recording: int, keys: np.ndarray, motions: np.ndarray, odometry: np.ndarray
) -> np.ndarray:
    """Each frame has the key and the motion of the recording's last keyframe up to it, or of its first."""
    nodes = solution.snapshot.nodes
    rows = np.flatnonzero((nodes["recording"] == recording) & (nodes["track"] >= 0))
    if not len(rows):
        return odometry
    after = np.searchsorted(solution.keys[rows], keys, "right")
    sides = rows[np.column_stack([after - 1, after]).clip(0, len(rows) - 1)]
    steps = inverses(nodes["odometry"][sides]) @ odometry[:, None]
    poses = solution.poses[sides] @ steps
    twists = differences(np.broadcast_to(np.eye(4), (steps.size // 16, 4, 4)), steps.reshape(-1, 4, 4))
    away = np.linalg.norm(twists.reshape(-1, 2, 2, 3), axis=3).sum(axis=2)

    # Where keyframes have been evicted, the way between the survivors need not be straight.
    is_joined = np.diff(nodes["track"][sides])[:, 0] == 0
    along = np.abs(motions[:, None] - nodes["motion"][sides])
    away = np.where((is_joined & (solution.keys[sides[:, 0]] != keys))[:, None], along, away)
    shares = away[:, 0] / np.maximum(away.sum(axis=1), 1e-9)
    blended = poses[:, 0] @ exponentials(shares[:, None] * differences(poses[:, 0], poses[:, 1]))
    return np.where(is_joined[:, None, None], blended, poses[np.arange(len(poses)), away.argmin(axis=1)])
