"""Proposing `loops.threshold` from the user's own recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vpr.config import Settings
from vpr.errors import VprError
from vpr.evaluation.loops.reference import Reference
from vpr.evaluation.loops.runs import is_run, read_run
from vpr.evaluation.loops.threshold import ThresholdProposal, presumed_labels, propose_threshold
from vpr.evaluation.loops.truth import RIGHT, WRONG, label_loops
from vpr.jobs.job import DEFAULTS, job
from vpr.jobs.replay import replay
from vpr.report.output import prepare_output


class OperatingPoint(NamedTuple):
    """A threshold, and the run's candidates that pass it."""

    threshold: float
    right: int
    false: int


class Calibrated(NamedTuple):
    file: Path  # Settings that hold the proposed threshold.
    proposal: ThresholdProposal
    current: OperatingPoint
    proposed: OperatingPoint
    notes: list[str]


def check_reference(reference: Reference) -> None:
    """Fail now, not after the whole recording."""
    for path in reference.files:
        if not path.is_file():
            raise VprError(f"the reference {path} does not exist; check the path")


@job
def calibrate_threshold(
    source: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    reference: Reference | None = None,
    protect: Sequence[Path] = (),
) -> Calibrated:
    """`vpr calibrate`. `source` is a finished run, or a recording, which is then run with `settings`."""
    reference = reference or Reference()
    check_reference(reference)
    results = source
    if not is_run(source):
        results, _, signal = replay(source, settings, out, config=list(protect))
        if signal:
            raise KeyboardInterrupt
    run = read_run(results)
    if reference.is_given:
        truth = label_loops(run, reference)
        labels, notes, least = truth.labels, list(truth.notes), 0.0
    else:
        labels, least = presumed_labels(run), DEFAULTS.loops.threshold
        notes = ["A long look-alike stretch would pass as right, so only a reference can lower the default."]
    proposal = propose_threshold(run, labels, least)
    right, false = run.scores[labels == RIGHT], run.scores[labels == WRONG]
    current, proposed = (
        OperatingPoint(threshold, int((right >= threshold).sum()), int((false >= threshold).sum()))
        for threshold in (run.threshold, proposal.threshold)
    )
    if not proposed.right and (run.accepted.any() or len(right)):
        notes.append(
            "No threshold separates right from false here: check the reference, or add odometry or GPS."
        )
    file = prepare_output(out or results, "calibrate", ["threshold.yaml"], protect) / "threshold.yaml"
    file.write_text(f"loops:\n  threshold: {proposal.threshold}\n", "utf-8")
    return Calibrated(file, proposal, current, proposed, notes)
