"""The files that a settings file names."""

import os
from pathlib import Path
from typing import Any

_KEYS = ("encoder.model", "encoder.mask", "encoder.network.name", "source.calibration", "source.geotags")


def located(key: str, value: Any, folder: Path) -> Any:
    """A relative path is looked for in the settings file's `folder` first, so that the two move together."""
    if key not in _KEYS or not isinstance(value, str) or not (path := Path(value)).suffix:
        return value  # Without a suffix it may be the name of a shipped model or a plugin.
    # Models from 0.1.0 are named by the absolute path that their folder had.
    if key == "encoder.model" and path.is_absolute() and not os.path.exists(path):  # noqa: PTH110
        path = Path(path.name)
    return str(folder / path) if os.path.isfile(folder / path) else value  # noqa: PTH113
