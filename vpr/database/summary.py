"""What a map file holds, without loading its places."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from vpr.database import mapfile
from vpr.encoding.model import Model

_RECORDINGS = """
SELECT recordings.name, count(*), count(latitude), count(pose), min(stamp), max(stamp)
FROM places JOIN recordings ON recording = number GROUP BY number ORDER BY number
"""
_FIELDS = ("places", "with_gps", "with_pose", "first_stamp", "last_stamp")


def summarise(path: Path) -> dict[str, Any]:
    with mapfile.explained(path), closing(mapfile.open_reader(path)) as connection:
        recordings = [
            {"name": json.loads(name), **dict(zip(_FIELDS, figures, strict=True))}
            for name, *figures in connection.execute(_RECORDINGS)
        ]
        summary = {
            "places": sum(recording["places"] for recording in recordings),
            "format": mapfile.FORMAT_VERSION,
            **{name: mapfile.read_meta(connection, name) for name in ("fingerprint", "dimension")},
            "model": Model.from_bytes(mapfile.read_meta(connection, "encoder")).info["settings"]["model"],
            "tiles": mapfile.read_meta(connection, "tiles") or 1,
            "compressed": connection.execute("SELECT count(*) FROM codes").fetchone()[0],
        }
    return summary | {"bytes": path.stat().st_size, "recordings": recordings}
