"""Scoring the loops of a finished run."""

from pathlib import Path
from typing import Any, NamedTuple

from vpr.errors import VprError
from vpr.evaluation.loops.runs import RunRecord, read_run
from vpr.evaluation.loops.scores import loop_metrics, precision_recall_curve
from vpr.evaluation.loops.truth import Judgement, judge_by_gps, judge_by_matrix, judge_by_poses
from vpr.report.loop_page import write_loop_page
from vpr.report.output import CsvWriter, prepare_output, write_json
from vpr.report.run_files import SCORE_FILES


class Reference(NamedTuple):
    """The options of `vpr eval-loops`."""

    truth: Path | None
    poses: Path | None
    gps: bool
    slack: int
    recent: int
    radius: float | None
    heading: float
    ignore: float | None

    def judge(self, run: RunRecord) -> Judgement:
        if sum(map(bool, (self.truth, self.poses, self.gps))) != 1:
            raise VprError("give one reference: --truth MATRIX, --poses FILE or --gps")
        if self.truth:
            return judge_by_matrix(run, self.truth, self.slack, self.recent)
        if self.poses:
            return judge_by_poses(run, self.poses, self.radius, self.heading, self.ignore)
        return judge_by_gps(run, self.radius, self.ignore)


def score_run(
    run_dir: Path, reference: Reference, out: Path | None
) -> tuple[dict[str, Any], tuple[str, ...], Path]:
    """Write the scores. Return them, the notes on them and the path of their page."""
    run = read_run(run_dir)
    if not (reference.truth or reference.poses or reference.gps) and (run_dir / "truth.tum").is_file():
        reference = reference._replace(poses=run_dir / "truth.tum")
    judgement = reference.judge(run)
    curve = precision_recall_curve(run, judgement)
    metrics = loop_metrics(run, judgement, curve)

    folder = prepare_output(out or run_dir, "eval-loops", SCORE_FILES, [reference.truth, reference.poses])
    write_json(folder / "loop_metrics.json", metrics)
    with CsvWriter(folder / "loop_curve.csv", ["threshold", "precision", "recall"]) as table:
        for row in zip(curve.thresholds, curve.precision, curve.recall, strict=True):
            table.write(row)
    write_loop_page(folder / "loop_report.html", str(run_dir), run, judgement, curve, metrics)
    return metrics, judgement.notes, folder / "loop_report.html"
