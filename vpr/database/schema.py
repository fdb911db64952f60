"""The tables of a map, and bringing an older file up to date.

To add a table, list it in `TABLES`, write with `Store.put` and read with `Store.rows` or `Store.row`. Older
files get it when they are opened for writing, and read as if it were empty. If it names places, `merging`
and `salvage` must also copy it, under the new keys. Once a format is released, raise `FORMAT_VERSION` too.
"""

import json
import math
import sqlite3
import struct
from operator import attrgetter
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from vpr.database.place import Place
from vpr.database.sidecars import COMMITS
from vpr.database.table import MASK, Damage, Reader, Table, table_names
from vpr.geometry import GpsFix

FORMAT_VERSION = 2
_ENTRY = struct.Struct("<qqddd")


# Opening a map checks every row of these two kinds, so they have quicker checksums.
def _blob_checksum(key: int, data: bytes) -> int:
    return xxh3_64_intdigest(data, key) & MASK


def _entry_checksum(key: int, recording: int, novelty: float, north: Any, east: Any) -> int:
    north, east = math.inf if north is None else north + 0.0, math.inf if east is None else east + 0.0
    return xxh3_64_intdigest(_ENTRY.pack(key, recording, novelty + 0.0, north, east)) & MASK


# Ids and names are JSON, which holds any integer and any file name, valid UTF-8 or not.
META = Table("meta", "name TEXT PRIMARY KEY, value")
RECORDINGS = Table("recordings", "number INTEGER PRIMARY KEY, name TEXT NOT NULL")
PLACES = Table(
    "places",
    "key INTEGER PRIMARY KEY, recording INTEGER NOT NULL, novelty REAL NOT NULL, id TEXT NOT NULL, "
    "name TEXT NOT NULL, stamp REAL, travelled REAL, progress REAL, pose BLOB, "
    "latitude REAL, longitude REAL, altitude REAL, sigma REAL, vertical_sigma REAL",
)
ENTRIES = Table(
    "entries",
    "key INTEGER, recording, novelty, latitude, longitude",
    checksum=_entry_checksum,
    part_of="places",
)
VECTORS, CODES, NODES = (
    Table(name, "key INTEGER PRIMARY KEY, data BLOB NOT NULL", place_keys=("key",), checksum=_blob_checksum)
    for name in ("vectors", "codes", "nodes")
)
ATTACHMENTS = Table(
    "attachments",
    "key INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL",
    address_length=2,
    place_keys=("key",),
)
LINKS = Table(
    "links",
    "key INTEGER NOT NULL, other INTEGER NOT NULL, data BLOB NOT NULL",
    address_length=2,
    place_keys=("key", "other"),
)
TABLES = (META, RECORDINGS, PLACES, ENTRIES, VECTORS, CODES, ATTACHMENTS, NODES, LINKS)

_FIX = attrgetter("latitude", "longitude", "altitude", "sigma", "vertical_sigma")


def upgrade(connection: sqlite3.Connection) -> None:
    """Add what a new or older file lacks, all at once or not at all. Its rows are not rewritten."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        present = table_names(connection)
        if "commits" not in present:
            check_structure(connection)  # Checksums must not vouch for what is damaged already.
            for statement in ("DROP TRIGGER IF EXISTS forget", *COMMITS):
                connection.execute(statement)
        for table in TABLES:
            if table.checksums not in present:
                table.install(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def check_structure(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise Damage


def read_meta(reader: Reader, name: str) -> Any:
    row = reader.row(META, name)
    return row and row[1]


def place_row(place: Place, recording: int, novelty: float) -> tuple:
    fix = (None,) * 5 if place.gps is None else map(float, _FIX(place.gps))
    return (
        *(place.key, recording, novelty),
        *(json.dumps(place.id, default=np.generic.item), json.dumps(place.name)),
        *(None if place.stamp is None else float(place.stamp), float(place.travelled), float(place.progress)),
        None if place.pose is None else np.asarray(place.pose, "<f8").reshape(4, 4).tobytes(),
        *(None if value != value else value for value in fix),
    )


def entry_of(row: tuple) -> tuple:
    """The part of a place's row that the catalogue loads."""
    return *row[:3], *row[9:11]


def row_place(row: tuple, recording: str) -> Place:
    key, _, _, id, name, stamp, travelled, progress, pose, *fix = row
    # SQLite stores NaN as NULL.
    travelled, progress, *fix = (
        math.nan if value is None else value for value in (travelled, progress, *fix)
    )
    return Place(
        json.loads(id),
        recording,
        stamp,
        None if pose is None else np.frombuffer(pose, "<f8").reshape(4, 4),
        None if math.isnan(fix[0]) else GpsFix(*fix),
        json.loads(name),
        travelled,
        progress,
        key,
    )
