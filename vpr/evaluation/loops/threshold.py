"""Proposing a threshold from the scores of a run's false candidates."""

import math
from dataclasses import dataclass

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.loops.runs import RunRecord
from vpr.evaluation.loops.truth import IGNORED, RIGHT, WRONG

LEAST_CHANCES = 100  # Fewer keyframes that could have gone wrong say too little about the next one.
_TAIL = 10  # The highest false scores, whose spread sets the margin.
_STRETCH = 10  # Keyframes in step that make a revisit believable.
_GAP = 5  # Keyframes by which either side of a stretch may skip or stray.
_MOST_TWINS = 4


@dataclass(frozen=True)
class ThresholdProposal:
    threshold: float
    highest_false: float
    false_candidates: int


def presumed_labels(run: RunRecord) -> np.ndarray:
    """Without a reference: RIGHT where matches advance in step for a long stretch, WRONG elsewhere."""
    rows = np.flatnonzero(run.matches >= 0)
    rank = np.cumsum(run.keyframes).tolist()
    # On a third lap the matches hop between the first two, so a match also stands for what it matched itself.
    twins: dict[int, set[int]] = {}
    stretches = list(range(len(rows)))
    for index, (row, match) in enumerate(zip(rows.tolist(), run.matches[rows].tolist(), strict=True)):
        twins[row] = {rank[match], *sorted(twins.get(match, ()) if run.accepted[match] else ())[:_MOST_TWINS]}
        for earlier in reversed(range(max(0, index - _GAP), index)):
            steps = rank[row] - rank[rows[earlier]]
            strays = (abs(now - then - steps) for now in twins[row] for then in twins[rows[earlier]])
            if steps <= _GAP and min(strays) <= _GAP:
                stretches[index] = stretches[earlier]
                break
    labels = np.full(len(run.ids), IGNORED)
    if stretches:
        labels[rows] = np.where(np.bincount(stretches)[stretches] >= _STRETCH, RIGHT, WRONG)
    return labels


def propose_threshold(run: RunRecord, labels: np.ndarray, least: float) -> ThresholdProposal:
    """Clear of the false scores' tail, and no lower than the right scores give a reason for."""
    false, right = run.scores[labels == WRONG], run.scores[labels == RIGHT]
    # A keyframe whose candidates all failed an earlier check had its chance of a false loop, and scored 0.
    chances = len(false) + int((run.keyframes & np.isnan(run.scores)).sum())
    if chances < LEAST_CHANCES:
        raise VprError(
            f"it takes {LEAST_CHANCES} keyframes without a right match, and the run has {chances}; "
            "calibrate on a longer recording that includes new ground"
        )
    top = np.sort(np.concatenate([false, np.zeros(_TAIL + 1)]))[-_TAIL - 1 :]
    floor = top[-1] + (top[1:] - top[0]).mean()
    wanted = (floor + np.percentile(right, 10)) / 2 if len(right) >= _STRETCH else run.threshold
    threshold = min(1.0, max((math.floor(100 * floor) + 1) / 100, round(float(wanted), 2), least))
    return ThresholdProposal(threshold, float(top[-1]), len(false))
