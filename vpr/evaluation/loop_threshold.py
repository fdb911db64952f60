"""Proposing a threshold from the scores of a run's false candidates."""

import math
from dataclasses import dataclass

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.loop_runs import RunRecord
from vpr.evaluation.loop_truth import IGNORED, RIGHT, WRONG

LEAST_FALSE = 20  # Fewer false candidates say too little about the next one.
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


def propose_threshold(false_scores: np.ndarray) -> Proposal:
    """Above every false score, by as much as an exponential tail needs to thin out tenfold."""
    if len(false_scores) < LEAST_FALSE:
        raise VprError(
            f"the run has {len(false_scores)} false candidates, and a proposal needs {LEAST_FALSE}; "
            "keep the threshold, or calibrate on a longer recording"
        )
    top = np.sort(false_scores)[-_TAIL - 1 :]
    margin = math.log(10) * float((top[1:] - top[0]).mean())
    threshold = min(1.0, (math.floor(100 * (top[-1] + margin)) + 1) / 100)
    return Proposal(threshold, float(top[-1]), len(false_scores))
