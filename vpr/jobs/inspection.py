"""Looking into a map without loading it."""

from pathlib import Path
from typing import Any

from vpr.database import salvage
from vpr.database.summary import summarise
from vpr.jobs.job import job


@job
def map_info(path: Path) -> dict[str, Any]:
    """`vpr map info --json`."""
    return summarise(path)


@job
def verify_map(path: Path) -> str:
    """`vpr map verify`: the line that tells of a sound map. Damage raises `VprError`."""
    places, checked = salvage.verify(path)
    state = "all sound" if checked else "in a sound structure; format 1 has no checksums to compare"
    return f"{path}: {places} places, {state}"
