"""`vpr compare`."""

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

_METHOD = "A preset or a settings file; join several, and KEY=VALUE, with +, as in fast+evaluation.rerank=0."


def compare(
    dataset: Dataset,
    methods: Annotated[list[str], typer.Argument(metavar="METHOD...", help=_METHOD)],
    queries: Queries = None,
    images: Images = None,
    radius: Radius = None,
    tolerance: Tolerance = None,
    scheduler: Scheduler = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Score several methods on one data set: recall, milliseconds and bytes a place."""
    from vpr.jobs.retrieval import compare_methods
    from vpr.report import retrieval_comparison as report
    from vpr.report.retrieval import aligned

    flags = evaluation_flags(radius, tolerance, scheduler)
    parsed = {method: _parse(method, preset, config, assignments) for method in methods}
    chosen = {method: resolve_settings(*parts, flags) for method, parts in parsed.items()}
    configs = [file for _, files, _ in parsed.values() for file in files or ()]
    folder, results = compare_methods(
        dataset, chosen, out, queries=queries, images=images, protect=configs, progress=track
    )
    print(report.caption(results), aligned(report.table(results), 1), sep="\n")
    print(*report.remarks(results), f"Report: {folder / 'report.html'}", sep="\n")


def _parse(
    method: str, preset: str | None, config: list[Path] | None, assignments: list[str] | None
) -> tuple[str | None, list[Path] | None, list[str]]:
    """A method's own preset and files take the places of --preset and --config."""
    assignments, files = list(assignments or []), []
    for part in [method] if Path(method).is_file() else method.split("+"):
        if "=" in part and not Path(part).is_file():
            assignments.append(part)
        elif Path(part).suffix:
            files.append(Path(part))
        else:
            preset = part
    return preset, files or config, assignments
