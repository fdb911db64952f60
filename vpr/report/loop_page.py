"""The page of `vpr eval-loops`."""

from pathlib import Path
from typing import Any

import numpy as np

from vpr.evaluation.loops.runs import RunRecord
from vpr.evaluation.loops.scores import PrecisionRecall
from vpr.evaluation.loops.truth import IGNORED, RIGHT, WRONG, GroundTruth
from vpr.report.chart import Chart, Series
from vpr.report.page import render
from vpr.sampling import spread

_MOST_POINTS = 2000


def headline(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    names = {
        "precision": "Precision",
        "recall": "Recall",
        "keyframe_recall": "Recall of keyframes",
        "recall_at_full_precision": "Recall at 100% precision",
    }
    shares = [
        (label, "n/a" if metrics[key] is None else f"{metrics[key]:.1%}") for key, label in names.items()
    ]
    return [*shares, ("False loops", str(metrics["false"]))]


def pose_rows(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    if not (poses := metrics["poses"]):
        return []
    how = (
        "by size alone: the reference has other axes" if poses["between"] == "sizes" else "between {between}"
    )
    rows = {
        "Metric poses": "{count}, {wrong} wrong; compared " + how,
        "Position error": "{median_metres:.3f} m in the median, {worst_metres:.3f} at worst",
        "Rotation error": "{median_degrees:.2f} degrees in the median, {worst_degrees:.2f} at worst",
    }
    return [(label, text.format_map(poses)) for label, text in rows.items()]


def write_loop_page(
    path: Path, name: str, run: RunRecord, truth: GroundTruth, curve: PrecisionRecall, metrics: dict[str, Any]
) -> None:
    used = np.array([metrics["recall"], metrics["precision"]], float)
    trade = [
        Series("every threshold", spread(np.column_stack([curve.recall, curve.precision]), _MOST_POINTS)),
        Series(f"this run, at {run.threshold:g}", used, "marked", "orange"),
    ]
    points = np.column_stack([run.ids, run.scores])

    def dots(verdict: int) -> np.ndarray:
        return spread(points[(truth.labels == verdict) & (run.matches >= 0)], _MOST_POINTS)

    scores = [
        Series("ignored", dots(IGNORED), "dots", "grey"),
        Series("right", dots(RIGHT), "dots", "green"),
        Series("wrong", dots(WRONG), "dots", "red"),
        Series("threshold", [(run.ids[0], run.threshold), (run.ids[-1], run.threshold)], "dashed"),
    ]
    render(
        "loops.html",
        path,
        title="Loops against the truth",
        subtitle=name,
        metrics=metrics,
        headline=headline(metrics),
        poses=pose_rows(metrics),
        curve=Chart(trade, "recall", "precision", x_range=(0, 1), y_range=(0, 1.02)),
        scores=Chart(scores, "frame", "score", y_range=(0, 1)),
    )
