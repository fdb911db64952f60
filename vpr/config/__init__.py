"""Validated settings, from a preset, a file and overrides."""

from vpr.config.loading import (
    checked_settings,
    dump_settings,
    listed_settings,
    load_settings,
    preset_names,
    setting_fields,
)
from vpr.config.settings import Settings

__all__ = [
    "Settings",
    "checked_settings",
    "dump_settings",
    "listed_settings",
    "load_settings",
    "preset_names",
    "setting_fields",
]
