"""`vpr calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli import eval_loops as reference
from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.errors import VprError


def calibrate(
    source: Annotated[Path, typer.Argument(help="A recording, or the results of `vpr run` on one.")],
    truth: reference.Truth = None,
    poses: reference.Reference = None,
    gps: reference.Gps = False,
    slack: reference.Slack = reference.SLACK,
    recent: reference.Recent = reference.RECENT,
    radius: reference.Radius = None,
    heading: reference.Heading = reference.HEADING,
    ignore: reference.Ignore = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Propose loops.threshold from your own recording. A reference says which matches are false; the
    detector never sees reference poses."""
    from vpr.config.loops import LoopSettings
    from vpr.evaluation.loops.runs import read_run
    from vpr.evaluation.loops.threshold import presumed_verdicts, propose_threshold
    from vpr.evaluation.loops.truth import RIGHT, WRONG
    from vpr.jobs.scoring import Reference
    from vpr.report.output import prepare_output

    for path in (truth, poses):
        if path and not path.is_file():
            raise VprError(f"the reference {path} does not exist; check the path")
    if (source / "frames.csv").is_file() and (source / "summary.json").is_file():
        if preset or config or assignments:
            raise VprError(f"{source} is a finished run, whose settings are fixed; give the recording itself")
        results = source
    else:
        from vpr.cli.replay import replay

        results = replay(source, resolve_settings(preset, config, assignments), out, config=config)
    run = read_run(results)
    if referenced := bool(truth or poses or gps):
        judgement = Reference(truth, poses, gps, slack, recent, radius, heading, ignore).judge(run)
        verdicts = judgement.verdicts
        print(*(f"{note}\n" for note in judgement.notes), sep="", end="")
    else:
        verdicts = presumed_verdicts(run)
    proposal = propose_threshold(run, verdicts, least=0.0 if referenced else LoopSettings().threshold)

    path = prepare_output(out or results, "calibrate", ["threshold.yaml"], config or ()) / "threshold.yaml"
    path.write_text(f"loops:\n  threshold: {proposal.threshold}\n", "utf-8")
    word = "" if referenced else "presumed "
    print(f"{proposal.false_candidates} {word}false candidates score up to {proposal.highest_false:.3f}.")
    for label, threshold in (("This run", run.threshold), ("Proposed", proposal.threshold)):
        right, wrong = ((run.scores[verdicts == verdict] >= threshold).sum() for verdict in (RIGHT, WRONG))
        print(f"{label:9}loops.threshold={threshold:g} passes {right} {word}right and {wrong} {word}false")
    if run.scores[verdicts == RIGHT].max(initial=0) < proposal.threshold and (
        run.accepted.any() or RIGHT in verdicts
    ):
        print("No threshold separates right from false here: check the reference, or add odometry or GPS.")
    if not referenced:
        print("A long look-alike stretch would pass as right, so only a reference can lower the default.")
    print(f"To use it: --config {path}")
