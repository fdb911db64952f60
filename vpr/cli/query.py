"""`vpr query`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, MapFile, Out, Preset, resolve_settings
from vpr.cli.terminal import printable
from vpr.errors import VprError


def query(
    path: MapFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images, or folders of them.")],
    top: Annotated[int, typer.Option("--top", min=1, max=100, help="Places to list for each image.")] = 5,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Say where in a map each image was taken: with a calibration, as a verified pose."""
    from vpr.jobs.query import image_files, query_map
    from vpr.report.output import check_output
    from vpr.report.query import FILES, Answer

    def tell(answer: Answer) -> None:
        print(*map(printable, answer.lines()), sep="\n", flush=True)

    settings, files = resolve_settings(preset, config, assignments), image_files(images)
    check_output(out, FILES, [path, *(config or ())])
    try:
        folder = query_map(path, files, settings, top, out, tell)
    except VprError as error:  # It may name a file.
        raise VprError(printable(str(error))) from error
    print(printable(f"Report: {folder / 'report.html'}"))
