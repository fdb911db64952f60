"""Which frames should close a loop, and which of a run's matches are right."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.loops.poses import PoseErrors, pose_errors
from vpr.evaluation.loops.reference import Reference
from vpr.evaluation.loops.runs import RunRecord
from vpr.features.jit import kernel
from vpr.geometry import earth_centred
from vpr.sources.poses import read_poses
from vpr.sources.tables import read_table

RIGHT, IGNORED, WRONG = 1, 0, -1
_WIDEST_RADIUS, _RADIUS_SHARE = 5.0, 0.15  # Metres; of the diagonal of the box that holds the path.


@dataclass(frozen=True)
class GroundTruth:
    revisits: np.ndarray  # For each frame: should it close a loop?
    labels: np.ndarray  # For each frame's best candidate: RIGHT, WRONG, or IGNORED (also if it has none).
    protocol: dict[str, Any]
    notes: tuple[str, ...] = ()
    poses: PoseErrors | None = None


def label_loops(run: RunRecord, reference: Reference) -> GroundTruth:
    if len(reference.files) + reference.gps != 1:
        raise VprError("give one reference: --truth MATRIX, --poses FILE or --gps")
    if reference.truth:
        return judge_by_matrix(run, Path(reference.truth), reference.slack, reference.recent)
    if reference.poses:
        return judge_by_poses(
            run, Path(reference.poses), reference.radius, reference.heading, reference.ignore
        )
    return judge_by_gps(run, reference.radius, reference.ignore)


def judge_by_matrix(run: RunRecord, path: Path, slack: int, recent: int) -> GroundTruth:
    """Right within `slack` frames of a marked pair; otherwise wrong, unless under `recent` frames apart."""
    from scipy import sparse

    marked = sparse.csr_array(read_matrix(path) != 0)
    if marked.shape[0] <= run.ids[-1]:
        raise VprError(
            f"{path} has {marked.shape[0]} rows, but the run has {run.ids[-1] + 1} frames; "
            "give the matrix of this sequence"
        )
    marked = sparse.tril(marked + marked.T, -1, "csr")  # Either triangle may be the one that is filled in.
    later, earlier = marked.nonzero()
    revisits = np.isin(run.ids, later[later - earlier >= recent])
    labels = np.full(len(run.ids), IGNORED)
    for row in np.flatnonzero(run.matches >= 0):
        query, match = run.ids[row], run.ids[run.matches[row]]
        if query - match >= recent:
            window = marked[
                max(0, query - slack) : query + slack + 1, max(0, match - slack) : match + slack + 1
            ]
            labels[row] = RIGHT if window.nnz else WRONG
    note = f"{path} has {marked.shape[0]} rows for {run.ids[-1] + 1} frames. Is it this sequence's?"
    protocol = {"truth": str(path), "slack": slack, "recent": recent}
    return GroundTruth(revisits, labels, protocol, (note,) if marked.shape[0] > run.ids[-1] + 1 else ())


def read_matrix(path: Path) -> Any:
    """The one square matrix in a MATLAB, NumPy or text file."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    if not path.is_file():
        raise VprError(f"the truth matrix {path} does not exist; check the path")
    suffix = path.suffix.lower()
    try:
        if suffix == ".mat":
            found = list(loadmat(path).values())
        else:
            found = [np.load(path) if suffix == ".npy" else _text_matrix(path)]
    except (ValueError, OSError, EOFError, IndexError, NotImplementedError, MatReadError) as error:
        raise VprError(
            f"cannot read {path} ({error}); give a .mat (up to v7), .npy or text matrix"
        ) from error
    square = [
        value
        for value in found
        if getattr(value, "ndim", 0) == 2
        and value.shape[0] == value.shape[1] > 1
        and value.dtype.kind in "biuf"
    ]
    if len(square) != 1:
        raise VprError(f"{path} holds {len(square)} square matrices; it needs one, with a row for each frame")
    if ((square[0] != 0) != (square[0] == 1)).sum():
        raise VprError(f"{path} holds values other than 0 and 1; mark each revisit with a 1")
    return square[0]


def _text_matrix(path: Path) -> np.ndarray:
    table, rows = read_table(path), []
    for row in table:
        rows.append(np.array([row.parse_number(cell) for cell in row.cells if cell], np.float32))
        if len(rows[-1]) != table.width:
            raise row.error(
                f"{len(rows[-1])} values where other lines have {table.width}; fill in every cell"
            )
    return np.array(rows)


def judge_by_poses(
    run: RunRecord, path: Path, radius: float | None, heading: float, ignore: float | None
) -> GroundTruth:
    """Poses pair with frames by stamp, or line by line when either has no stamps."""
    reference, unknown = read_poses(path), np.full((4, 4), np.nan)
    if reference.stamps is not None and np.isfinite(run.stamps).any():
        found = (reference.at(stamp) if math.isfinite(stamp) else None for stamp in run.stamps.tolist())
        poses = np.array([unknown if pose is None else pose for pose in found])
        if np.isnan(poses).all():
            raise VprError(
                f"the stamps of {path} ({reference.stamps[0]:.3f} to {reference.stamps[-1]:.3f}) miss the "
                f"run's ({np.nanmin(run.stamps):.3f} to {np.nanmax(run.stamps):.3f}); give this run's poses"
            )
    elif len(reference.poses) > run.ids[-1] and (
        reference.stamps is None or len(reference.poses) == run.ids[-1] + 1
    ):
        poses = reference.poses[run.ids]
    else:
        raise VprError(
            f"{path} has {len(reference.poses)} poses for {run.ids[-1] + 1} frames; "
            "give one a frame, or stamps for both"
        )
    positions = poses[:, :3, 3]
    size = np.linalg.norm(np.nanmax(positions, axis=0) - np.nanmin(positions, axis=0))
    usual = min(_WIDEST_RADIUS, float(f"{_RADIUS_SHARE * size:.2g}"))
    radius, ignore = (usual if given is None else given for given in (radius, ignore))
    protocol = {"poses": str(path), "radius": radius, "heading": heading, "ignore": ignore}
    has_rotations = np.nanmax(np.abs(poses[:, :3, :3] - np.eye(3))) > 0
    return _judge(
        run, positions, poses[:, :3, :3], protocol, pose_errors(run, poses) if has_rotations else None
    )


def judge_by_gps(run: RunRecord, radius: float | None, ignore: float | None) -> GroundTruth:
    if np.isnan(run.fixes).all():
        raise VprError("the run has no GPS fixes; give reference poses or a truth matrix")
    level = np.tile(np.eye(3), (len(run.ids), 1, 1))
    radius, ignore = (_WIDEST_RADIUS if given is None else given for given in (radius, ignore))
    protocol = {"poses": "GPS", "radius": radius, "heading": 180.0, "ignore": ignore}
    return _judge(run, earth_centred(*run.fixes.T), level, protocol)


def _judge(
    run: RunRecord,
    positions: np.ndarray,
    rotations: np.ndarray,
    protocol: dict[str, Any],
    poses: PoseErrors | None = None,
) -> GroundTruth:
    radius, outer = protocol["radius"], protocol["radius"] + protocol["ignore"]
    least_trace = 1 + 2 * math.cos(math.radians(protocol["heading"])) - 1e-6
    known = np.flatnonzero(np.isfinite(positions).all(axis=1))
    away, returned = _visits(positions[known], rotations[known].reshape(-1, 9), radius, outer, least_trace)
    revisits, last_away = np.zeros(len(run.ids), bool), np.full(len(run.ids), -1)
    revisits[known], last_away[known] = returned, np.where(away >= 0, known[away], -1)

    distances = np.linalg.norm(positions - positions[run.matches], axis=1)
    facing = (rotations * rotations[run.matches]).sum(axis=(1, 2)) >= least_trace
    right = (distances <= radius) & facing & (run.matches < last_away)
    if poses:  # A right pose proves that the views overlap, from however far apart.
        proved = poses.rows[poses.right]
        right[proved] |= run.matches[proved] <= last_away[proved]
    labels = np.select([run.matches < 0, right, distances > outer], [IGNORED, RIGHT, WRONG], IGNORED)
    note = f"The path never goes {outer:g} m away, so nothing is a revisit; lower --radius and --ignore."
    protocol = protocol | {"frames_without_reference": len(run.ids) - len(known)}
    return GroundTruth(revisits, labels, protocol, (note,) if (away < 0).all() else (), poses)


@kernel
def _visits(
    positions: np.ndarray, rotations: np.ndarray, radius: float, outer: float, least_trace: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: the last one beyond `outer`, and whether one before that was near and facing alike.

    The walk back skips frames that are too few metres of path away to change the answer.
    """
    count = len(positions)
    path, away, returned = np.zeros(count), np.full(count, -1), np.zeros(count, np.bool_)
    for index in range(1, count):
        path[index] = path[index - 1] + _distance(positions[index], positions[index - 1])
    for query in range(count):
        other = query - 1
        while other >= 0:
            distance = _distance(positions[query], positions[other])
            if away[query] < 0 and distance > outer:
                away[query] = other
            near = away[query] >= 0 and distance <= radius
            if near and (rotations[query] * rotations[other]).sum() >= least_trace:
                returned[query] = True
                break
            margin = outer - distance if away[query] < 0 else distance - radius
            other = min(other - 1, np.searchsorted(path, path[other] - margin + 1e-6, "right") - 1)
    return away, returned


@kernel
def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return math.sqrt((first[0] - second[0]) ** 2 + (first[1] - second[1]) ** 2 + (first[2] - second[2]) ** 2)
