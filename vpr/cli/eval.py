"""`vpr eval`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import (
    Assignments,
    Config,
    Dataset,
    Images,
    Out,
    Preset,
    Queries,
    Radius,
    Scheduler,
    Tolerance,
    evaluation_flags,
    resolve_settings,
)
from vpr.cli.terminal import track


def evaluate(
    dataset: Dataset,
    queries: Queries = None,
    images: Images = None,
    descriptors: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="DB.npy QUERIES.npy", help="Score these vectors instead of encoding the images."
        ),
    ] = None,
    radius: Radius = None,
    tolerance: Tolerance = None,
    scheduler: Scheduler = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Score single-image retrieval on a data set: Recall@N, and mAP where its protocol has it."""
    from vpr.jobs.retrieval import evaluate_dataset
    from vpr.report import retrieval as report

    folder, evaluation = evaluate_dataset(
        dataset,
        resolve_settings(preset, config, assignments, evaluation_flags(radius, tolerance, scheduler)),
        out,
        queries=queries,
        images=images,
        descriptors=descriptors,
        method=f"Preset {preset or 'fast'}" + " with changed settings" * bool(config or assignments),
        protect=config or (),
        progress=track,
    )
    print(report.headline(evaluation), report.aligned(report.score_table(evaluation), 2), sep="\n")
    print(*report.notes(evaluation), f"Report: {folder / 'report.html'}", sep="\n")
