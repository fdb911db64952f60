"""`vpr eval-loops`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vpr.cli.options import Out
from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.evaluation.loop_runs import RunRecord
    from vpr.evaluation.loop_truth import Judgement

SLACK, RECENT, RADIUS, HEADING, IGNORE = 8, 30, 5.0, 45.0, 5.0

Truth = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Square 0/1 matrix of revisits: .mat, .npy or text.")
]
Reference = Annotated[
    Path | None, typer.Option("--poses", metavar="FILE", help="Reference poses: TUM, KITTI or CSV.")
]
Gps = Annotated[bool, typer.Option("--gps", help="Take the run's own GPS fixes as the reference.")]
Slack = Annotated[int, typer.Option(min=0, help="Matrix: frames by which a match may miss a marked pair.")]
Recent = Annotated[int, typer.Option(min=1, help="Matrix: pairs fewer frames apart are ignored.")]
Radius = Annotated[float, typer.Option(min=0, help="Poses: metres within which two frames are one place.")]
Heading = Annotated[float, typer.Option(min=0, max=180, help="Poses: degrees that a revisit may differ by.")]
Ignore = Annotated[float, typer.Option(min=0, help="Poses: metres past the radius before a match is false.")]


def judge(
    run: "RunRecord",
    truth: Path | None,
    poses: Path | None,
    gps: bool,
    slack: int,
    recent: int,
    radius: float,
    heading: float,
    ignore: float,
) -> "Judgement":
    from vpr.evaluation.loop_truth import judge_by_gps, judge_by_matrix, judge_by_poses

    if sum(map(bool, (truth, poses, gps))) != 1:
        raise VprError("give one reference: --truth MATRIX, --poses FILE or --gps")
    if truth:
        return judge_by_matrix(run, truth, slack, recent)
    return judge_by_poses(run, poses, radius, heading, ignore) if poses else judge_by_gps(run, radius, ignore)


def eval_loops(
    run_dir: Annotated[Path, typer.Argument(help="The results of `vpr run` or `vpr demo`.")],
    truth: Truth = None,
    poses: Reference = None,
    gps: Gps = False,
    slack: Slack = SLACK,
    recent: Recent = RECENT,
    radius: Radius = RADIUS,
    heading: Heading = HEADING,
    ignore: Ignore = IGNORE,
    out: Out = None,
) -> None:
    """Score a run's loops against a truth matrix, reference poses or GPS."""
    from vpr.evaluation.loop_runs import read_run
    from vpr.evaluation.loop_scores import loop_metrics, precision_recall_curve
    from vpr.report.loop_page import headline, write_loop_page
    from vpr.report.output import CsvWriter, prepare_output, write_json
    from vpr.report.run_files import SCORE_FILES

    run = read_run(run_dir)
    if not (truth or poses or gps) and (run_dir / "truth.tum").is_file():
        poses = run_dir / "truth.tum"
    judgement = judge(run, truth, poses, gps, slack, recent, radius, heading, ignore)
    curve = precision_recall_curve(run, judgement)
    metrics = loop_metrics(run, judgement, curve)

    folder = prepare_output(out or run_dir, "eval-loops", SCORE_FILES, [truth, poses])
    write_json(folder / "loop_metrics.json", metrics)
    with CsvWriter(folder / "loop_curve.csv", ["threshold", "precision", "recall"]) as table:
        for row in zip(curve.thresholds, curve.precision, curve.recall, strict=True):
            table.write(row)
    write_loop_page(folder / "loop_report.html", str(run_dir), run, judgement, curve, metrics)
    counts = "{loops} at threshold {threshold:g}: {right} right, {false} false, {ignored} ignored"
    rows = [
        ("Reference", ", ".join(f"{key} {value}" for key, value in judgement.protocol.items())),
        ("Revisits", "{revisits} of {frames} frames".format_map(metrics)),
        ("Loops", counts.format_map(metrics)),
        *headline(metrics)[:-1],
        *(("Note", note) for note in judgement.notes),
        ("Report", folder / "loop_report.html"),
    ]
    print("\n".join(f"{label:26}{text}" for label, text in rows))
