"""A pose graph, or a part of one, in g2o's text format."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vpr.graph.odometry import LEAST_MOTION, step_roots
from vpr.graph.records import Status, find
from vpr.graph.solution import Solution
from vpr.graph.twists import inverses
from vpr.report.trajectory import pose_texts

# g2o's rotation error is the quaternion's vector part, which is half the angle; GTSAM's is the angle.
_WEIGHTS = {"g2o": np.array([1.0, 1, 1, 4, 4, 4]), "gtsam": np.ones(6)}
_UNKNOWN_MOTION = 1e6  # Slackens the edge across a reset, which only keeps the graph in one piece.


def write_g2o(
    path: Path, solution: Solution, ids: Mapping[int, object], poses: np.ndarray, convention: str
) -> None:
    """Of the keys in `ids`: vertices at `poses`, odometry, and the loops that are not held back.

    Keys with one id, as a panorama's views have, are one vertex.
    """
    nodes, links, _ = solution.snapshot
    rows = np.flatnonzero(np.isin(solution.keys, list(ids)))
    names = {row: ids[int(solution.keys[row])] for row in rows.tolist()}

    driven = rows[nodes["track"][rows] >= 0]
    driven = driven[np.argsort(nodes["recording"][driven], kind="stable")]
    pairs = np.column_stack([driven[:-1], driven[1:]])[np.diff(nodes["recording"][driven]) == 0]
    steps = inverses(nodes["odometry"][pairs[:, 0]]) @ nodes["odometry"][pairs[:, 1]]
    motions = np.diff(nodes["motion"][pairs])[:, 0].clip(LEAST_MOTION)
    motions[np.diff(nodes["track"][pairs])[:, 0] != 0] = _UNKNOWN_MOTION
    roots = step_roots(steps, motions, solution.noise[nodes["recording"][pairs[:, 1]].astype(int)])

    ends = np.column_stack([find(solution.keys, links[end]) for end in ("other", "key")])
    kept = np.isin(ends, rows).all(axis=1) & (solution.status != Status.HELD_BACK)
    covariances = np.linalg.inv(roots.swapaxes(1, 2) @ roots), links["covariance"][kept] * solution.inflation
    # Only the diagonal: GTSAM's reader does not reorder the blocks beside it.
    diagonals = _WEIGHTS[convention] / np.concatenate(covariances).diagonal(0, 1, 2)
    measured = pose_texts(np.concatenate([steps, links["pose"][kept]]))
    with path.open("w", encoding="utf-8") as file:
        for name, text in dict(zip(names.values(), pose_texts(poses[rows]), strict=True)).items():
            file.write(f"VERTEX_SE3:QUAT {name} {text}\n")
        for (start, end), text, diagonal in zip(
            [*pairs.tolist(), *ends[kept].tolist()], measured, diagonals, strict=True
        ):
            triangle = " ".join(
                f"{value:.6g}" + " 0" * (5 - row) for row, value in enumerate(diagonal.tolist())
            )
            if names[start] != names[end]:
                file.write(f"EDGE_SE3:QUAT {names[start]} {names[end]} {text} {triangle}\n")
