"""`vpr run`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings


def run(
    source: Annotated[Path, typer.Argument(help="A bag, a folder of images, a video or a data set.")],
    map_path: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="Keep the places in this map, new or existing."),
    ] = None,
    localise: Annotated[
        bool, typer.Option("--localise", "--localize", help="Match against the map without changing it.")
    ] = False,
    recording: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This recording's name in the map; a known one resumes."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A hint: the recording whose ground it starts on."),
    ] = None,
    poses: Annotated[Path | None, typer.Option(metavar="FILE", help="Odometry: TUM, KITTI or CSV.")] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="HZ", help="Thin a stamped source to this rate, or stamp images at it."),
    ] = None,
    image_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Default: chosen from the bag.")
    ] = None,
    odometry_topic: Annotated[str | None, typer.Option(metavar="TOPIC", help="Likewise; or `none`.")] = None,
    gps_topic: Annotated[str | None, typer.Option(metavar="TOPIC", help="Likewise; or `none`.")] = None,
    depth_topic: Annotated[str | None, typer.Option(metavar="TOPIC", help="Likewise; or `none`.")] = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Find the loops in a recording."""
    from vpr.cli.replay import replay

    flags = {
        "graph.start_recording": start,
        "source.rate": rate,
        "source.image_topic": image_topic,
        "source.odometry_topic": odometry_topic,
        "source.gps_topic": gps_topic,
        "source.depth_topic": depth_topic,
    }
    settings = resolve_settings(preset, config, assignments, flags)
    replay(
        source,
        settings,
        out,
        config=config,
        poses=poses,
        map_path=map_path,
        localise=localise,
        recording=recording,
    )
