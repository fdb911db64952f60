"""`vpr eval-loops`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Out
from vpr.evaluation.loops.reference import Reference

Truth = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Square 0/1 matrix of revisits: .mat, .npy or text.")
]
Poses = Annotated[
    Path | None, typer.Option("--poses", metavar="FILE", help="Reference poses: TUM, KITTI or CSV.")
]
Gps = Annotated[bool, typer.Option("--gps", help="Take the run's own GPS fixes as the reference.")]
Slack = Annotated[int, typer.Option(min=0, help="Matrix: frames by which a match may miss a marked pair.")]
Recent = Annotated[int, typer.Option(min=1, help="Matrix: pairs fewer frames apart are ignored.")]
Radius = Annotated[
    float | None,
    typer.Option(
        min=0, help="Poses: metres within which two frames are one place; 5, or less on a small path."
    ),
]
Heading = Annotated[float, typer.Option(min=0, max=180, help="Poses: degrees that a revisit may differ by.")]
Ignore = Annotated[
    float | None, typer.Option(min=0, help="Poses: metres past the radius before a match is false; likewise.")
]


def eval_loops(
    run_dir: Annotated[Path, typer.Argument(help="The results of `vpr run` or `vpr demo`.")],
    truth: Truth = None,
    poses: Poses = None,
    gps: Gps = False,
    slack: Slack = Reference.slack,
    recent: Recent = Reference.recent,
    radius: Radius = None,
    heading: Heading = Reference.heading,
    ignore: Ignore = None,
    out: Out = None,
) -> None:
    """Score a run's loops against a truth matrix, reference poses or GPS."""
    from vpr.jobs import scoring
    from vpr.report.loop_page import headline, pose_rows

    reference = Reference(truth, poses, gps, slack, recent, radius, heading, ignore)
    metrics, notes, page = scoring.score_run(run_dir, reference, out)
    counts = "{loops} at threshold {threshold:g}: {right} right, {false} false, {ignored} ignored"
    rows = [
        ("Reference", ", ".join(f"{key} {value}" for key, value in metrics["protocol"].items())),
        ("Revisits", "{revisits} of {frames} frames".format_map(metrics)),
        ("Loops", counts.format_map(metrics)),
        *headline(metrics)[:-1],
        *pose_rows(metrics),
        *(("Note", note) for note in notes),
        ("Report", page),
    ]
    print("\n".join(f"{label:26}{text}" for label, text in rows))
