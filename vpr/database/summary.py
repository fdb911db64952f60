"""What a map file holds, without loading its places."""

import json
from pathlib import Path
from typing import Any

from vpr.database import mapfile
from vpr.database.schema import ENTRIES, RECORDINGS, read_meta
from vpr.encoding.model import Model

_FIGURES = """
SELECT recording, count(*), count(latitude), count(pose), min(stamp), max(stamp)
FROM places GROUP BY recording ORDER BY recording
"""
_FIELDS = ("places", "with_gps", "with_pose", "first_stamp", "last_stamp")


def summarise(path: Path) -> dict[str, Any]:
    with mapfile.reading(path) as reader:
        reader.connection.execute("BEGIN")
        places, names = sum(1 for _ in reader.rows(ENTRIES)), dict(reader.rows(RECORDINGS))
        recordings = [
            {"name": json.loads(names[number]), **dict(zip(_FIELDS, figures, strict=True))}
            for number, *figures in reader.connection.execute(_FIGURES)
        ]
        summary = {
            "places": places,
            "format": reader.version,
            **{name: read_meta(reader, name) for name in ("fingerprint", "dimension")},
            "model": Model.from_bytes(read_meta(reader, "encoder")).info["settings"]["model"],
            "tiles": read_meta(reader, "tiles") or 1,
            "compressed": reader.connection.execute("SELECT count(*) FROM codes").fetchone()[0],
        }
    return summary | {"bytes": path.stat().st_size, "recordings": recordings}
