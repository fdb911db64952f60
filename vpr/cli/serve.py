"""`vpr serve`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Preset, resolve_settings
from vpr.cli.terminal import printable


def serve(
    path: Annotated[
        Path, typer.Option("--socket", metavar="FILE", help="Only you can open it.", show_default=True)
    ] = Path("~/.vpr.sock"),
    map_path: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="Keep the places in this map, new or existing."),
    ] = None,
    localise: Annotated[bool, typer.Option("--localise", "--localize", help="Only read the map.")] = False,
    cpp: Annotated[bool, typer.Option("--cpp", help="Print the folder of the C++ client, and end.")] = False,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Find loops for programs in other languages, on a Unix socket. All clients share one map."""
    if cpp:
        print(Path(__file__).resolve().parents[1] / "serve" / "cpp")
        return
    from vpr.serve.service import serve_detector

    settings = resolve_settings(preset, config, assignments)
    serve_detector(
        path.expanduser(), settings, map_path, localise, lambda line: print(printable(line), flush=True)
    )
