"""`vpr settings`."""

import json
from functools import reduce

from vpr.cli.options import Assignments, Config, Preset, resolve_settings


def show(preset: Preset = None, config: Config = None, assignments: Assignments = None) -> None:
    """List every setting with its value and meaning, as YAML."""
    from vpr.config import setting_fields

    values = resolve_settings(preset, config, assignments).model_dump(mode="json")
    for key, field in setting_fields().items():
        value = reduce(lambda section, name: section[name], key.split("."), values)
        print(f"{key}: {json.dumps(value)}  # {field.description}")
