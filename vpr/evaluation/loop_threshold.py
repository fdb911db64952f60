"""Proposing a threshold from the scores of a run's false candidates."""

import math
from dataclasses import dataclass

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.loop_runs import RunRecord
from vpr.evaluation.loop_truth import IGNORED, RIGHT, WRONG

LEAST_CHANCES = 100  # Fewer keyframes that could have gone wrong say too little about the next one.
_TAIL = 10  # The highest false scores, whose spread sets the margin.
_STRETCH = 10  # Keyframes in step that make a revisit believable.
_GAP = 3  # Keyframes by which either side of a stretch may skip or stray.


@dataclass(frozen=True)
class Proposal:
    threshold: float
    highest_false: float
    false_candidates: int


def presumed_verdicts(run: RunRecord) -> np.ndarray:
    """Without a reference: RIGHT where matches advance in step for a long stretch, WRONG elsewhere."""
    rows = np.flatnonzero(run.matches >= 0)
    rank = np.cumsum(run.keyframes)
    queries, matches = rank[rows].tolist(), rank[run.matches[rows]].tolist()
    stretches = list(range(len(rows)))
    for index, (query, match) in enumerate(zip(queries, matches, strict=True)):
        for earlier in reversed(range(max(0, index - _GAP), index)):
            steps = query - queries[earlier]
            if steps <= _GAP and abs(match - matches[earlier] - steps) <= _GAP:
                stretches[index] = stretches[earlier]
                break
    verdicts = np.full(len(run.ids), IGNORED)
    if stretches:
        verdicts[rows] = np.where(np.bincount(stretches)[stretches] >= _STRETCH, RIGHT, WRONG)
    return verdicts


def propose_threshold(run: RunRecord, verdicts: np.ndarray) -> Proposal:
    """Clear of the false scores' tail, and no lower than the right scores give a reason for."""
    false, right = run.scores[verdicts == WRONG], run.scores[verdicts == RIGHT]
    # A keyframe whose candidates all failed an earlier check had its chance of a false loop, and scored 0.
    chances = len(false) + int((run.keyframes & np.isnan(run.scores)).sum())
    if chances < LEAST_CHANCES:
        raise VprError(
            f"a proposal needs {LEAST_CHANCES} keyframes without a right match in the run, which has {chances}; "
            "calibrate on a longer recording that includes new ground"
        )
    top = np.sort(np.concatenate([false, np.zeros(_TAIL + 1)]))[-_TAIL - 1 :]
    floor = top[-1] + math.log(10) * (top[1:] - top[0]).mean()
    wanted = (floor + np.percentile(right, 10)) / 2 if len(right) >= _STRETCH else run.threshold
    threshold = min(1.0, max((math.floor(100 * floor) + 1) / 100, round(float(wanted), 2)))
    return Proposal(threshold, float(top[-1]), len(false))
