"""`vpr pairs`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.cli.terminal import printable, track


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
    from vpr.jobs.pairs import write_pairs

    settings = resolve_settings(preset, config, assignments)
    file, found = write_pairs(
        folder, settings, out, top=top, queries=queries, protect=config or (), progress=track
    )
    if found.problems:
        print(printable(f"{len(found.problems)} skipped; first: {found.problems[0]}"))
    print(printable(f"{len(found.pairs)} pairs of {found.photos} photos: {file}"))
