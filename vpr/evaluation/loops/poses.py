"""How far the metric poses of a run's loops are from the reference's."""

from typing import NamedTuple

import numpy as np

from vpr.evaluation.loops.runs import RunRecord
from vpr.graph.twists import inverses

WRONG_METRES, WRONG_DEGREES = 0.5, 10.0
_OTHER_AXES = 5.0  # Errors that are this many times those of the sizes alone come from the axes.


class PoseErrors(NamedTuple):
    rows: np.ndarray  # Of the run.
    metres: np.ndarray
    degrees: np.ndarray
    between: str  # What the reference turned out to be the poses of.

    @property
    def right(self) -> np.ndarray:
        return (self.metres <= WRONG_METRES) & (self.degrees <= WRONG_DEGREES)


def pose_errors(run: RunRecord, reference: np.ndarray) -> PoseErrors | None:
    """The reference may follow the body or the camera. If it is neither, only the sizes can be compared."""
    true = inverses(reference[run.matches[run.metric]]) @ reference[run.metric]
    if not (known := np.isfinite(true).all(axis=(1, 2))).any():
        return None
    rows, true, cameras = run.metric[known], true[known], run.cameras[known]
    choices = []
    for name, found in (("cameras", cameras), ("bodies", run.bodies[known])):
        if (given := np.isfinite(found[:, 0, 0])).any():
            choices.append(PoseErrors(rows[given], *_sizes(inverses(true[given]) @ found[given]), name))
    best = min(choices, key=_badness)
    metres, degrees = np.abs(np.subtract(_sizes(true), _sizes(cameras)))
    rough = PoseErrors(rows, metres, degrees, "sizes")
    return rough if len(choices) == 1 and _badness(best) > _OTHER_AXES * _badness(rough) + 0.1 else best


def _sizes(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = (np.trace(poses[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    return np.linalg.norm(poses[:, :3, 3], axis=1), np.degrees(np.arccos(cosines.clip(-1, 1)))


def _badness(errors: PoseErrors) -> float:
    return float(np.median(errors.metres / WRONG_METRES + errors.degrees / WRONG_DEGREES))
