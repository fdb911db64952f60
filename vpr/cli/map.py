"""`vpr map`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, MapFile, Out, Preset, Scheduler, resolve_settings
from vpr.cli.terminal import printable, track

app = typer.Typer(
    help="Inspect, build, merge, mend and export maps.", no_args_is_help=True, rich_markup_mode=None
)

Target = Annotated[Path, typer.Option("--map", "--out", metavar="FILE", help="The map to write.")]


def _say(lines: list[str]) -> None:
    for line in lines:
        print(printable(line))


@app.command()
def info(path: MapFile, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Say what a map holds."""
    from vpr.jobs.inspection import map_info

    summary = map_info(path)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    size = f"{summary['bytes'] / 1e6:.1f} MB"
    print(f"{printable(path)}: {summary['places']} places, {size}, format {summary['format']}")
    encoder = "model {model}, encoder {fingerprint}, {tiles} x {dimension} numbers a place"
    print(printable(encoder.format_map(summary)))
    for recording in summary["recordings"]:
        first, last = recording["first_stamp"], recording["last_stamp"]
        print(
            f"  {printable(recording['name'])}: {recording['places']} places, "
            f"{recording['with_gps']} with GPS, {recording['with_pose']} with a pose"
            + ("" if first is None else f", over {last - first:.1f} s")
        )


@app.command()
def build(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Folders of photos.")],
    target: Target,
    geotags: Annotated[
        Path | None, typer.Option("--geotags", metavar="CSV", help="Positions by image name; they beat EXIF.")
    ] = None,
    recording: Annotated[
        str | None, typer.Option("--recording", metavar="NAME", help="By default each folder's name.")
    ] = None,
    scheduler: Scheduler = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Make a map from geotagged photos, or add to one.

    Positions come from EXIF, from @east@north@ names or from a table. Run it again to resume.
    """
    from vpr.jobs import maps

    flags = {"source.geotags": geotags, "evaluation.scheduler": scheduler}
    settings = resolve_settings(preset, config, assignments, flags)
    _say(maps.build(folders, target, settings, recording=recording, progress=track))


@app.command()
def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="MAP...", help="Maps of one encoder.")],
    target: Target,
    apart: Annotated[
        bool, typer.Option("--apart", help="Look for no loops, as between twin floors.")
    ] = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Copy maps into a new one, and join them into one frame where loops connect them.

    With --set database.capacity=N the result is thinned to N places.
    """
    from vpr.jobs import maps

    _say(
        maps.merge(
            sources, target, resolve_settings(None, config, assignments), join=not apart, progress=track
        )
    )
    info(target)


@app.command()
def verify(path: MapFile) -> None:
    """Read the whole of a map, and fail if any of it is damaged."""
    from vpr.jobs.inspection import verify_map

    _say([verify_map(path)])


@app.command()
def salvage(
    path: MapFile,
    target: Target,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Copy the sound places of a damaged map into a new one.

    Encoder settings are needed only if the map has lost its own.
    """
    from vpr.jobs import maps

    settings = resolve_settings(preset, config, assignments)
    _say(maps.salvage(path, target, settings, use_encoder=bool(preset), progress=track))
    info(target)


@app.command()
def export(path: MapFile, out: Out = None, config: Config = None, assignments: Assignments = None) -> None:
    """Write the places as CSV and GeoJSON, their vectors as .npy and their graph as g2o."""
    from vpr.jobs import maps

    _say(maps.export(path, resolve_settings(None, config, assignments), out, progress=track))


@app.command("set-poses")
def set_poses(
    path: MapFile,
    file: Annotated[Path, typer.Argument(metavar="POSES", help="The body's poses, by stamp or by name.")],
    recording: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed if the map has several.")
    ] = None,
) -> None:
    """Fix a recording's places at your own system's poses, which then define the map's frame."""
    from vpr.jobs import maps

    _say(maps.set_poses(path, file, recording=recording))
