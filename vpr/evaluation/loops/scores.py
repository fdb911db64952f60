"""Precision and recall of a run's loops."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vpr.evaluation.loops.poses import PoseErrors
from vpr.evaluation.loops.runs import RunRecord
from vpr.evaluation.loops.truth import IGNORED, RIGHT, WRONG, GroundTruth


@dataclass(frozen=True)
class PrecisionRecall:
    """One point for each distinct score, highest first: what accepting that score and above would give."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def precision_recall_curve(run: RunRecord, truth: GroundTruth) -> PrecisionRecall:
    judged = np.flatnonzero(truth.labels != IGNORED)
    judged = judged[np.argsort(-run.scores[judged], kind="stable")]
    scores, right = run.scores[judged], truth.labels[judged] == RIGHT
    precision = right.cumsum() / np.arange(1, len(judged) + 1)
    recall = (right & truth.revisits[judged]).cumsum() / (truth.revisits.sum() or np.nan)
    last_of_score = np.diff(scores, append=-np.inf) != 0
    return PrecisionRecall(scores[last_of_score], precision[last_of_score], recall[last_of_score])


def loop_metrics(run: RunRecord, truth: GroundTruth, curve: PrecisionRecall) -> dict[str, Any]:
    """A ratio with nothing to divide by is None."""
    right, wrong = (run.accepted & (truth.labels == label) for label in (RIGHT, WRONG))
    revisits = truth.revisits
    found, clean = right & revisits, curve.precision == 1
    return {
        "precision": _ratio(right, right | wrong),
        "recall": _ratio(found, revisits),
        "keyframe_recall": _ratio(found, revisits & run.keyframes),
        "recall_at_full_precision": float(curve.recall[clean].max(initial=0)) if revisits.any() else None,
        "threshold": run.threshold,
        "threshold_at_full_precision": float(curve.thresholds[clean].min()) if clean.any() else None,
        "frames": len(run.ids),
        "revisits": int(revisits.sum()),
        "loops": int(run.accepted.sum()),
        "right": int(right.sum()),
        "false": int(wrong.sum()),
        "ignored": int((run.accepted & ~right & ~wrong).sum()),
        "false_loops": np.column_stack([run.ids[wrong], run.ids[run.matches[wrong]]]).tolist(),
        "protocol": truth.protocol,
        "poses": truth.poses and _pose_metrics(run, truth.poses),
    }


def _pose_metrics(run: RunRecord, errors: PoseErrors) -> dict[str, Any]:
    wrong = errors.rows[~errors.right]
    return {
        "between": errors.between,
        "count": len(errors.rows),
        "median_metres": float(np.median(errors.metres)),
        "worst_metres": float(errors.metres.max()),
        "median_degrees": float(np.median(errors.degrees)),
        "worst_degrees": float(errors.degrees.max()),
        "wrong": len(wrong),
        "wrong_loops": np.column_stack([run.ids[wrong], run.ids[run.matches[wrong]]]).tolist(),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> float | None:
    return float(part.sum() / whole.sum()) if whole.any() else None
