"""Correcting the odometry with the loops of graph.g2o, through GTSAM."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr.config.graph import GraphSettings
from vpr.errors import import_extra
from vpr.geometry import as_pose, invert
from vpr.report.graph import WEIGHTS, pose_text

_DIAGONAL = [0, 6, 11, 15, 18, 20]  # Within an edge's upper triangle.
_CAUCHY_WIDTH = 3.0  # Sigmas.
_OUTLIER = 10.0  # Sigmas. Far above chance, since a loop's stated accuracy leaves out calibration and timing.


@dataclass(frozen=True)
class Correction:
    ids: np.ndarray
    positions: np.ndarray  # Of the vertices, corrected.
    largest_shift: float
    rejected_loops: int


def correct_trajectory(folder: Path, settings: GraphSettings) -> Correction:
    """Optimise graph.g2o and write corrected.tum, with a pose for every line of odometry.tum."""
    gtsam = import_extra("gtsam", "gtsam")
    values, odometry, loops = gtsam.Values(), gtsam.NonlinearFactorGraph(), []
    vertices: list[tuple[int, str]] = []
    with (folder / "graph.g2o").open(encoding="utf-8") as file:
        for kind, *fields in map(str.split, file):
            if kind.startswith("VERTEX"):
                vertices.append((int(fields[0]), " ".join(fields[1:])))
                values.insert(int(fields[0]), gtsam.Pose3(_pose(fields[1:])))
                continue
            information = np.array(fields[9:], float)[_DIAGONAL] / WEIGHTS[settings.convention]
            noise = gtsam.noiseModel.Diagonal.Precisions(information[[3, 4, 5, 0, 1, 2]])
            edge = int(fields[0]), int(fields[1]), gtsam.Pose3(_pose(fields[2:9]))
            if odometry.size() < len(vertices) - 1:
                odometry.add(gtsam.BetweenFactorPose3(*edge, noise))
            else:
                loops.append((edge, noise))
    first = vertices[0][0]
    odometry.addPriorPose3(first, values.atPose3(first), gtsam.noiseModel.Isotropic.Sigma(6, 1e-4))

    solved = _solve(gtsam, odometry, loops, values)
    # The kernel weakens a false loop; only leaving it out removes its pull.
    kept = [
        (e, noise)
        for e, noise in loops
        if 2 * gtsam.BetweenFactorPose3(*e, noise).error(solved) < _OUTLIER**2
    ]
    if len(kept) < len(loops):
        solved = _solve(gtsam, odometry, kept, solved)

    ids = [key for key, _ in vertices]
    before, after = (np.array([poses.atPose3(key).matrix() for key in ids]) for poses in (values, solved))
    _write_corrected(folder, [text for _, text in vertices], before, after)
    shift = np.linalg.norm(after[:, :3, 3] - before[:, :3, 3], axis=1).max()
    return Correction(np.array(ids), after[:, :3, 3], float(shift), len(loops) - len(kept))


def _pose(fields: list[str]) -> np.ndarray:
    return as_pose(np.array(fields, float))


def _solve(gtsam: Any, odometry: Any, loops: list[Any], start: Any) -> Any:
    graph, kernel = gtsam.NonlinearFactorGraph(odometry), gtsam.noiseModel.mEstimator.Cauchy(_CAUCHY_WIDTH)
    for edge, noise in loops:
        graph.add(gtsam.BetweenFactorPose3(*edge, gtsam.noiseModel.Robust(kernel, noise)))
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setRelativeErrorTol(1e-4)
    return gtsam.LevenbergMarquardtOptimizer(graph, start, parameters).optimize()


def _write_corrected(folder: Path, vertex_texts: list[str], before: np.ndarray, after: np.ndarray) -> None:
    """A frame between vertices moves with the vertex before it. Both files spell a pose in the same way."""
    upcoming, correction = 0, np.eye(4)
    with (
        (folder / "odometry.tum").open(encoding="utf-8") as odometry,
        (folder / "corrected.tum").open("w", encoding="utf-8") as corrected,
    ):
        for line in odometry:
            stamp, text = line.rstrip().split(" ", 1)
            if upcoming < len(vertex_texts) and text == vertex_texts[upcoming]:
                correction = after[upcoming] @ invert(before[upcoming])
                upcoming += 1
            corrected.write(f"{stamp} {pose_text(correction @ _pose(text.split()))}\n")
