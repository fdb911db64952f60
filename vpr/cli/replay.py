"""Replaying a source in a terminal: what `run`, `demo` and `calibrate` share."""

from pathlib import Path
from typing import Any

from vpr.cli.terminal import printable, progress_bar
from vpr.config import Settings
from vpr.jobs import replay as job
from vpr.jobs.replay import counts_text


def replay(path: Path, settings: Settings, out: Path | None, **options: Any) -> Path:
    folder, summary, signal = job.replay(path, settings, out, progress=progress_bar, **options)
    print(_describe(summary, folder))
    if signal:
        raise SystemExit(128 + signal)
    return folder


def _describe(summary: dict[str, Any], folder: Path) -> str:
    graph = summary["graph"]
    lines = {
        "Frames": "{frames} ({keyframes} keyframes) at {timings[frames_per_second]:.0f} a second".format_map(
            summary
        ),
        "Loops": "{loops} ({metric_loops} with a metric pose)".format_map(summary),
        "Graph": graph
        and "{accepted_loops} loops taken in, {rejected_loops} held back; in the frame of {frame}".format_map(
            graph
        ),
        "States": counts_text(summary["localisation"] or {}),
        "Evicted": summary["evicted"]
        and "{evicted} places, to keep {places}; see database.capacity".format_map(summary),
        "Gates": counts_text(summary["gates"]),
        "Skipped": counts_text(summary["skipped"]),
    }
    rows = [
        *lines.items(),
        *(("Note", note) for note in summary["notes"]),
        ("Report", folder / "report.html"),
    ]
    return "\n".join(f"{label:9}{printable(text)}" for label, text in rows if text)
