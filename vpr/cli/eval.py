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
from vpr.errors import VprError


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
    import vpr
    from vpr.cli.terminal import track
    from vpr.evaluation.retrieval import evaluate as retrieval
    from vpr.evaluation.retrieval.formats import read_split
    from vpr.evaluation.retrieval.split import Request
    from vpr.report import retrieval as report
    from vpr.report.output import check_output, prepare_output
    from vpr.report.retrieval_page import write_page

    settings = resolve_settings(preset, config, assignments, evaluation_flags(radius, tolerance, scheduler))
    if descriptors and settings.evaluation.adapt:
        raise VprError("evaluation.adapt needs the images; leave it or --descriptors out")
    inputs = [*(config or ()), *(descriptors or ())]
    check_output(out, report.FILES, inputs)
    split = read_split(Request(dataset, settings.evaluation, queries, images))
    source = descriptors or vpr.Encoder(settings.encoder)
    folder = prepare_output(out, "eval", ())
    evaluation = retrieval.evaluate(split, settings.evaluation, source, folder, track)

    prepare_output(folder, "eval", report.FILES, inputs)  # Only now, so that a failure loses no results.
    origin: dict[str, object]
    if isinstance(source, tuple):
        origin, method = {"descriptors": source}, f"Descriptors from {source[0].name} and {source[1].name}"
    else:
        origin, method = {"fingerprint": source.fingerprint}, f"Preset {preset or 'fast'}"
        method += " with changed settings" if config or assignments else ""
    report.write_results(folder, evaluation, settings, {"dataset": dataset, **origin})
    title = f"{queries.absolute().name} against " if queries and dataset.is_dir() else "Retrieval on "
    write_page(folder / "report.html", evaluation, title + dataset.absolute().name, method)
    print(report.headline(evaluation), report.aligned(report.score_table(evaluation), 2), sep="\n")
    print(*report.notes(evaluation), f"Report: {folder / 'report.html'}", sep="\n")
