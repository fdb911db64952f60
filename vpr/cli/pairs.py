"""`vpr pairs`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.cli.terminal import printable, track

_FILES = ("pairs.txt", "config.yaml", "summary.json")


def pairs(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Photos, in subfolders too.")],
    top: Annotated[int, typer.Option("--top", min=1, max=1000, help="Partners for each photo.")] = 20,
    queries: Annotated[
        Path | None,
        typer.Option("--queries", metavar="DIR", help="Pair only this subfolder's photos, with the others."),
    ] = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """List the pairs of photos that hloc or COLMAP should match."""
    from vpr.jobs.pairs import find_pairs
    from vpr.report.output import check_output, prepare_output, write_config, write_json

    settings = resolve_settings(preset, config, assignments)
    check_output(out, _FILES, config or ())
    found = find_pairs(folder, top, settings, queries, track)
    results = prepare_output(out, "pairs", _FILES)
    lines = "".join(f"{first} {second}\n" for first, second in found.pairs)
    (results / "pairs.txt").write_text(lines, "utf-8", "surrogateescape")
    write_config(results, settings)
    summary = {"folder": folder, "photos": found.photos, "pairs": len(found.pairs), "skipped": found.problems}
    write_json(results / "summary.json", summary)
    if found.problems:
        print(printable(f"{len(found.problems)} skipped; first: {found.problems[0]}"))
    print(printable(f"{len(found.pairs)} pairs of {found.photos} photos: {results / 'pairs.txt'}"))
