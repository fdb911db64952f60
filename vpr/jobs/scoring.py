"""Scoring the loops of a finished run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vpr.evaluation.loops.reference import Reference
from vpr.evaluation.loops.runs import read_run
from vpr.evaluation.loops.scores import loop_metrics, precision_recall_curve
from vpr.evaluation.loops.truth import label_loops
from vpr.jobs.job import job
from vpr.report.loop_page import write_loop_page
from vpr.report.output import CsvWriter, prepare_output, write_json
from vpr.report.run_files import SCORE_FILES


class Scored(NamedTuple):
    metrics: dict[str, Any]
    notes: tuple[str, ...]
    page: Path


@job
def score_run(run_dir: Path, reference: Reference | None = None, out: Path | None = None) -> Scored:
    """`vpr eval-loops`. The results of `vpr demo` bring their own reference."""
    run, reference = read_run(run_dir), reference or Reference()
    if not reference.is_given and (run_dir / "truth.tum").is_file():
        reference = replace(reference, poses=run_dir / "truth.tum")
    truth = label_loops(run, reference)
    curve = precision_recall_curve(run, truth)
    metrics = loop_metrics(run, truth, curve)

    folder = prepare_output(out or run_dir, "eval-loops", SCORE_FILES, reference.files)
    write_json(folder / "loop_metrics.json", metrics)
    with CsvWriter(folder / "loop_curve.csv", ["threshold", "precision", "recall"]) as table:
        for row in zip(curve.thresholds, curve.precision, curve.recall, strict=True):
            table.write(row)
    write_loop_page(folder / "loop_report.html", str(run_dir), run, truth, curve, metrics)
    return Scored(metrics, truth.notes, folder / "loop_report.html")
