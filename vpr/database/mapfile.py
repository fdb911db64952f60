"""The map file: its tables, and creating, opening and locking it."""

import json
import math
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vpr.database.place import Place
from vpr.errors import VprError
from vpr.geometry import GpsFix

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"VPRm", "big")

# Ids and names are JSON, which holds any integer and any file name, valid UTF-8 or not.
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (name TEXT PRIMARY KEY, value);
CREATE TABLE recordings (number INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE places (
    key INTEGER PRIMARY KEY, recording INTEGER NOT NULL, novelty REAL NOT NULL, id TEXT NOT NULL,
    name TEXT NOT NULL, stamp REAL, travelled REAL, progress REAL, pose BLOB,
    latitude REAL, longitude REAL, altitude REAL, sigma REAL, vertical_sigma REAL
);
CREATE TABLE vectors (key INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE codes (key INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE attachments (key INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (key, name));
CREATE TRIGGER forget AFTER DELETE ON places BEGIN
    DELETE FROM vectors WHERE key = old.key;
    DELETE FROM codes WHERE key = old.key;
    DELETE FROM attachments WHERE key = old.key;
END;
"""
_FIX = attrgetter("latitude", "longitude", "altitude", "sigma", "vertical_sigma")
SET_META = "INSERT OR REPLACE INTO meta VALUES (?, ?)"
INSERT_PLACE = f"INSERT INTO places VALUES ({', '.join('?' * 14)})"

_REMEDIES = {
    "file is not a database": "is not a vpr map; check the path",
    "malformed": "is damaged; restore it from a copy",
    "disk is full": "cannot grow, as the disk is full; the places saved so far are intact. Free some space",
    "disk I/O": "met a disk error, or the disk is full; the places saved so far are intact. Check the disk",
    "readonly": "cannot be written; open it read-only, or copy it to a writable folder",
    "unable to open": "cannot be opened; check its permissions, or, in an unwritable folder, use read-only",
    "locked": "is locked by another program; close that first",
}


def explain(error: sqlite3.Error, path: Path | None) -> VprError:
    remedy = next((text for sign, text in _REMEDIES.items() if sign in str(error)), None)
    return VprError(f"{path or 'the temporary map (in $TMPDIR)'} {remedy or f'cannot be used: {error}'}")


@contextmanager
def explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise explain(error, path) from error


def place_row(place: Place, recording: int, novelty: float) -> tuple:
    fix = (None,) * 5 if place.gps is None else map(float, _FIX(place.gps))
    return (
        *(place.key, recording, novelty),
        *(json.dumps(place.id, default=np.generic.item), json.dumps(place.name)),
        *(None if place.stamp is None else float(place.stamp), float(place.travelled), float(place.progress)),
        None if place.pose is None else np.asarray(place.pose, "<f8").reshape(4, 4).tobytes(),
        *fix,
    )


def row_place(row: tuple, recordings: list[str]) -> Place:
    key, recording, _, id, name, stamp, travelled, progress, pose, *fix = row
    # SQLite stores NaN as NULL.
    travelled, progress, *fix = (
        math.nan if value is None else value for value in (travelled, progress, *fix)
    )
    return Place(
        json.loads(id),
        recordings[recording],
        stamp,
        None if pose is None else np.frombuffer(pose, "<f8").reshape(4, 4),
        None if math.isnan(fix[0]) else GpsFix(*fix),
        json.loads(name),
        travelled,
        progress,
        key,
    )


def holds_data(path: Path) -> bool:
    """False for a missing file, and for an empty one, as `mktemp` leaves."""
    return path.exists() and (path.is_dir() or path.stat().st_size > 0)


def _sibling(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def _connect(target: str | Path, **options: Any) -> sqlite3.Connection:
    return sqlite3.connect(target, isolation_level=None, check_same_thread=False, **options)


def _initialise(connection: sqlite3.Connection, meta: Mapping[str, Any]) -> None:
    connection.executescript(f"PRAGMA page_size = 8192; PRAGMA journal_mode = MEMORY; BEGIN; {_SCHEMA}")
    connection.executemany(SET_META, meta.items())
    connection.commit()


def open_temporary() -> sqlite3.Connection:
    """A private map that spills to a nameless file, and is gone when it is closed or its process dies."""
    connection = _connect("")
    connection.execute("PRAGMA secure_delete = OFF")
    _initialise(connection, {})
    return connection


def create(path: Path, meta: Mapping[str, Any]) -> None:
    """The file appears whole or not at all. The caller holds the `WriterLock`."""
    draft = _sibling(path, "-new")
    # SQLite would replay the log of a deleted map of the same name into this one.
    for suffix in ("-new", "-wal", "-shm", "-journal"):
        _sibling(path, suffix).unlink(missing_ok=True)
    try:
        with closing(_connect(draft)) as connection:
            _initialise(connection, meta)
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def open_reader(path: Path) -> sqlite3.Connection:
    if not holds_data(path):
        raise VprError(f"there is no map at {path}; make one with `vpr map build` or `vpr run --map`")
    if path.is_dir():
        raise VprError(f"{path} is a folder, but a map is one file; check the path")
    try:
        # "rw" lets SQLite recover from a writer's crash; it falls back to reading where it may not write.
        return _checked_reader(path, "mode=rw")
    except sqlite3.OperationalError:
        if os.access(path.resolve().parent, os.W_OK) or _sibling(path, "-wal").exists():
            raise
        # A map that once crashed asks for a log, which a read-only medium has no room for.
        return _checked_reader(path, "immutable=1")


def _checked_reader(path: Path, mode: str) -> sqlite3.Connection:
    connection = _connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    try:
        connection.execute("PRAGMA query_only = ON")
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise VprError(f"{path} is not a vpr map; check the path")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version != FORMAT_VERSION:
            raise VprError(
                f"{path} has map format {version}, but this vpr reads {FORMAT_VERSION}; upgrade vpr"
            )
    except BaseException:
        connection.close()
        raise
    return connection


def open_writer(path: Path) -> sqlite3.Connection:
    connection = _connect(path.resolve())
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        f"PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = {16 << 20};"
    )
    return connection


def close_writer(connection: sqlite3.Connection) -> None:
    """Fold the log in, leaving one file. With a reader or a full disk that waits for the next opening."""
    with closing(connection), suppress(sqlite3.OperationalError):
        connection.executescript(
            "PRAGMA wal_checkpoint; PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE"
        )


class WriterLock:
    """A lock on a file beside the map, which the system releases if the process dies."""

    def __init__(self, path: Path) -> None:
        self._file = _sibling(path, "-lock")
        self._connection = _connect(self._file, timeout=0)
        try:
            self._connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            self._connection.close()
            if "locked" not in str(error):
                raise
            raise VprError(
                f"{path} already has a writer; stop that one, or open the map read-only"
            ) from error

    def close(self) -> None:
        with closing(self._connection), suppress(OSError):
            self._file.unlink()


def read_meta(connection: sqlite3.Connection, name: str) -> Any:
    rows = connection.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchall()
    return rows[0][0] if rows else None


def required_encoder(path: Path) -> "Encoder":
    """The encoder that made a map, with its model."""
    from vpr.encoding.encoder import Encoder

    with explained(path), closing(open_reader(path)) as connection:
        return Encoder.from_bytes(read_meta(connection, "encoder"))


def stored_encoder(path: Path | str) -> "Encoder | None":
    """As `required_encoder`, but None if there is no such file yet."""
    return required_encoder(Path(path)) if holds_data(Path(path)) else None
