"""A detector on a socket, from start to end."""

from collections.abc import Callable
from pathlib import Path

from vpr.config import Settings
from vpr.jobs.interruption import Interruption
from vpr.jobs.realtime import prepare_for_real_time
from vpr.loops.detector import LoopDetector
from vpr.serve import server
from vpr.serve.session import SharedMap
from vpr.sources.calibration import Calibration


def serve_detector(
    socket: Path, settings: Settings, map_path: Path | None, localise: bool, say: Callable[[str], None]
) -> None:
    """`vpr serve`. Call it from the main thread; it returns on Ctrl-C or SIGTERM."""
    interruption = Interruption()
    Calibration(settings.source)  # A bad file is refused now, not for each client.
    with (
        interruption.deferred(),
        server.listening(socket) as listener,
        LoopDetector(settings, map_path, read_only=localise) as detector,
    ):
        prepare_for_real_time(detector)
        say(f"Ready on {socket}, with {len(detector.database)} places" + ", and no map file" * (not map_path))
        server.serve(listener, SharedMap(detector, say), lambda: interruption.signal)
