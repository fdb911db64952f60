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
from vpr.errors import VprError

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
    import vpr
    from vpr.cli.terminal import track
    from vpr.evaluation.retrieval.comparison import Entry, encode_milliseconds
    from vpr.evaluation.retrieval.evaluate import evaluate, require_images
    from vpr.evaluation.retrieval.formats import read_split
    from vpr.evaluation.retrieval.split import Request
    from vpr.report import retrieval_comparison as report
    from vpr.report.output import check_output, prepare_output, write_config
    from vpr.report.retrieval import aligned

    flags = evaluation_flags(radius, tolerance, scheduler)
    parsed = {method: _parse(method, preset, config, assignments) for method in methods}
    chosen = {method: resolve_settings(*parts, flags) for method, parts in parsed.items()}
    first = chosen[methods[0]]
    for method, settings in chosen.items():
        for key in first.evaluation.PROTOCOL:
            if getattr(settings.evaluation, key) != getattr(first.evaluation, key):
                raise VprError(
                    f"{method} and {methods[0]} differ in evaluation.{key}; give it once, with --set"
                )
    check_output(out, report.FILES, [file for _, files, _ in parsed.values() for file in files or ()])
    split = read_split(Request(dataset, first.evaluation, queries, images))
    require_images(split)
    folder = prepare_output(out, "compare", ())
    entries = []
    for method, settings in chosen.items():
        encoder = vpr.Encoder(settings.encoder)
        evaluation = evaluate(split, settings.evaluation, encoder, folder, track)
        entries.append(Entry(method, settings, evaluation, encode_milliseconds(encoder, split)))

    prepare_output(folder, "compare", report.FILES)
    report.write_comparison(folder, entries, f"Methods compared on {dataset.absolute().name}")
    write_config(folder, first)
    print(report.caption(entries), aligned(report.table(entries), 1), sep="\n")
    print(*report.remarks(entries), f"Report: {folder / 'report.html'}", sep="\n")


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
