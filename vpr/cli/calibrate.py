"""`vpr calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli import eval_loops as reference
from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.errors import VprError
from vpr.evaluation.loops.reference import Reference


def calibrate(
    source: Annotated[Path, typer.Argument(help="A recording, or the results of `vpr run` on one.")],
    truth: reference.Truth = None,
    poses: reference.Poses = None,
    gps: reference.Gps = False,
    slack: reference.Slack = Reference.slack,
    recent: reference.Recent = Reference.recent,
    radius: reference.Radius = None,
    heading: reference.Heading = Reference.heading,
    ignore: reference.Ignore = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Propose loops.threshold from your own recording. A reference says which matches are false; the
    detector never sees reference poses."""
    from vpr.cli.replay import replay
    from vpr.evaluation.loops.runs import is_run
    from vpr.jobs.calibration import calibrate_threshold, check_reference

    check_reference(given := Reference(truth, poses, gps, slack, recent, radius, heading, ignore))
    if not is_run(source):  # Here, to show its progress and its results.
        source = replay(source, resolve_settings(preset, config, assignments), out, config=config)
    elif preset or config or assignments:
        raise VprError(f"{source} is a finished run, whose settings are fixed; give the recording itself")
    file, proposal, current, proposed, notes = calibrate_threshold(
        source, out=out, reference=given, protect=config or ()
    )
    word = "" if given.is_given else "presumed "
    print(f"{proposal.false_candidates} {word}false candidates score up to {proposal.highest_false:.3f}.")
    for label, (threshold, right, false) in (("This run", current), ("Proposed", proposed)):
        print(f"{label:9}loops.threshold={threshold:g} passes {right} {word}right and {false} {word}false")
    print(*notes, f"To use it: --config {file}", sep="\n")
