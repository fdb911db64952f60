"""`vpr settings`."""

import json

from vpr.cli.options import Assignments, Config, Preset, resolve_settings


def show(preset: Preset = None, config: Config = None, assignments: Assignments = None) -> None:
    """List every setting with its value and meaning, as YAML."""
    from vpr.config import listed_settings

    for key, value, meaning in listed_settings(resolve_settings(preset, config, assignments)):
        print(f"{key}: {json.dumps(value)}  # {meaning}")
