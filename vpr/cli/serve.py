"""`vpr serve`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Preset, resolve_settings
from vpr.cli.terminal import printable
from vpr.jobs.interruption import Interruption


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
    from vpr.jobs.realtime import prepare_for_real_time
    from vpr.loops.detector import LoopDetector
    from vpr.serve import server
    from vpr.serve.session import Shared
    from vpr.sources.calibration import Calibration

    def say(line: str) -> None:
        print(printable(line), flush=True)

    settings, interruption = resolve_settings(preset, config, assignments), Interruption()
    Calibration(settings.source)  # A bad file is refused now, not for each client.
    with (
        interruption.deferred(),
        server.listening(path := path.expanduser()) as listener,
        LoopDetector(settings, map_path, read_only=localise) as detector,
    ):
        prepare_for_real_time(detector)
        say(f"Ready on {path}, with {len(detector.database)} places" + ", and no map file" * (not map_path))
        server.serve(listener, Shared(detector, say), lambda: interruption.signal)
