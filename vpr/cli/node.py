"""`vpr node`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Preset, resolve_settings
from vpr.errors import VprError

PASS_ROS_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}


def node(
    context: typer.Context,
    map_path: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="The map to write as the robot goes, or to resume."),
    ] = None,
    localise: Annotated[bool, typer.Option("--localise", "--localize", help="Only read the map.")] = False,
    recording: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to call this drive in the map.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A hint: the recording whose ground it starts on."),
    ] = None,
    ros: Annotated[
        int | None, typer.Option(min=1, max=2, metavar="1|2", help="Default: the ROS that is sourced.")
    ] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Find loops live, on ROS 1 or ROS 2.

    Remappings and parameters follow the options: `image:=/camera/image_raw _loops/threshold:=0.6` on ROS 1,
    `--ros-args -r image:=/camera/image_raw -p loops.threshold:=0.6` on ROS 2. Options beat parameters.
    """
    from vpr.ros.connection import connect
    from vpr.ros.link import TEXT_PARAMETERS

    with closing(connect(ros, context.args)) as link:
        from vpr.loops.detector import LoopDetector
        from vpr.ros.node import run_node

        # A launch file cannot leave a parameter out, so one that is empty or "unset" counts as not given.
        given = _without_blanks(link.parameters())
        options = _without_blanks({"preset": preset, "map": str(map_path or ""), "recording": recording})
        chosen = (options.get(name) or given.get(name) for name in TEXT_PARAMETERS)
        preset, file, map_name, recording = (None if value is None else str(value) for value in chosen)
        map_path = Path(map_name).expanduser().absolute() if map_name else None
        if (flag := str(given.pop("localise", False)).lower()) not in ("true", "false"):
            raise VprError(f"the parameter localise is true or false; got {flag!r}")
        localise = localise or flag == "true"
        parameters = [
            f"{name}={json.dumps(value, default=str)}"
            for name, value in given.items()
            if name not in TEXT_PARAMETERS
        ]
        config = config or ([Path(file).expanduser()] if file else None)
        flags = _without_blanks({"graph.start_recording": start})
        settings = resolve_settings(preset, config, parameters + (assignments or []), flags)
        with LoopDetector(settings, map_path, read_only=localise, recording=recording) as detector:
            run_node(link, detector)


def _without_blanks(parameters: dict) -> dict:
    cleaned = {name: _without_blanks(v) if isinstance(v, dict) else v for name, v in parameters.items()}
    return {name: value for name, value in cleaned.items() if value not in ("", "unset", {})}
