"""`vpr eval`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.errors import VprError

Dataset = Annotated[
    Path, typer.Argument(metavar="DATASET", help="A folder with database/ and queries/, or a split file.")
]
Queries = Annotated[
    Path | None,
    typer.Option("--queries", metavar="DIR", help="Folder of the query images, if it is elsewhere."),
]
Images = Annotated[
    Path | None, typer.Option("--images", metavar="DIR", help="Folder of the images that a split file lists.")
]
Radius = Annotated[
    float | None, typer.Option("--radius", metavar="METRES", help="A match this near is right; usually 25.")
]
Tolerance = Annotated[
    int | None,
    typer.Option("--tolerance", metavar="FRAMES", help="The same for aligned traverses; 2 by default."),
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


def evaluation_flags(radius: float | None, tolerance: int | None, scheduler: str | None) -> dict[str, object]:
    return {"evaluation.radius": radius, "evaluation.tolerance": tolerance, "evaluation.scheduler": scheduler}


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
    from vpr.cli.progress import track
    from vpr.evaluation import retrieval
    from vpr.evaluation.formats import read_split
    from vpr.evaluation.split import Request
    from vpr.report import retrieval as report
    from vpr.report.output import check_output, prepare_output
    from vpr.report.retrieval_page import write_page

    settings = resolve_settings(preset, config, assignments, evaluation_flags(radius, tolerance, scheduler))
    if descriptors and settings.evaluation.adapt:
        raise VprError("evaluation.adapt needs the images; leave it or --descriptors out")
    check_output(out, report.FILES, [config])
    split = read_split(Request(dataset, settings.evaluation, queries, images))
    source = descriptors or vpr.Encoder(settings.encoder)
    folder = prepare_output(out, "eval", ())
    evaluation = retrieval.evaluate(split, settings.evaluation, source, folder, track)

    prepare_output(folder, "eval", report.FILES)  # Only now, so that a failure loses no results.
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
