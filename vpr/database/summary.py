"""What a map file holds, without loading its vectors."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from vpr.database import mapfile
from vpr.database.schema import CODES, PLACES, RECORDINGS, read_meta
from vpr.encoding.model import Model

_STAMP, _POSE, _LATITUDE = map(PLACES.columns.index, ("stamp", "pose", "latitude"))


def _figures(name: str, places: list[tuple[float | None, bool, bool]]) -> dict[str, Any]:
    stamps, fixes, poses = zip(*places, strict=True)
    known = [stamp for stamp in stamps if stamp is not None]
    counts = {"places": len(places), "with_gps": sum(fixes), "with_pose": sum(poses)}
    span = {"first_stamp": min(known, default=None), "last_stamp": max(known, default=None)}
    return {"name": json.loads(name), **counts, **span}


def summarise(path: Path) -> dict[str, Any]:
    with mapfile.reading(path) as reader:
        reader.connection.execute("BEGIN")
        places = defaultdict(list)
        for row in reader.rows(PLACES):
            places[row[1]].append((row[_STAMP], row[_LATITUDE] is not None, row[_POSE] is not None))
        recordings = [
            _figures(name, places[number]) for number, name in reader.rows(RECORDINGS) if number in places
        ]
        summary = {
            "places": sum(map(len, places.values())),
            "format": reader.version,
            **{name: read_meta(reader, name) for name in ("fingerprint", "dimension")},
            "model": Model.from_bytes(read_meta(reader, "encoder")).info["settings"]["model"],
            "tiles": read_meta(reader, "tiles") or 1,
            "compressed": sum(1 for _ in reader.rows(CODES)),
        }
    return summary | {"bytes": path.stat().st_size, "recordings": recordings}
