"""Finished work on disk, so that an interrupted command resumes."""

import logging
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")

# Small rows apart from the data, so that marking an entry as used does not rewrite it. Nothing is synced:
# the journal alone survives a killed process, and checksums catch what a power cut leaves.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = OFF;
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key BLOB UNIQUE, checksum INTEGER, used REAL);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, data BLOB);
"""


def cache_path() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "vpr", "descriptors.sqlite").expanduser()


class Cache:
    """Bytes by key, shared by threads and processes. If it fails, the work goes on without it."""

    def __init__(self, limit: float) -> None:
        """`limit` is in bytes."""
        self._lock = threading.Lock()
        self._opened = time.time()
        self._connection: sqlite3.Connection | None = None
        if not limit:
            return
        path = cache_path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._connection = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(_SCHEMA)
            self._limit = min(limit, (path.stat().st_size + shutil.disk_usage(path).free) / 2)
        except (OSError, sqlite3.DatabaseError) as error:
            self._give_up(error)
        self._transact(self._make_room, 0)

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return self._transact(self._get, keys) or {}

    def put(self, items: Mapping[bytes, bytes]) -> None:
        self._transact(self._put, items)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _get(self, connection: sqlite3.Connection, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found, query = {}, "SELECT id, checksum, data FROM entries JOIN contents USING (id) WHERE key = ?"
        for key in keys:
            for entry, checksum, data in connection.execute(query, [key]).fetchall():
                if zlib.crc32(data) == checksum:
                    found[key] = data
                    connection.execute("UPDATE entries SET used = ? WHERE id = ?", [time.time(), entry])
                else:
                    _delete(connection, entry)
        return found

    def _put(self, connection: sqlite3.Connection, items: Mapping[bytes, bytes]) -> None:
        for key, data in items.items():
            known = connection.execute("SELECT id FROM entries WHERE key = ?", [key]).fetchone()
            if not known and self._make_room(connection, len(data)):
                row = key, zlib.crc32(data), time.time()
                entry = connection.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?)", row).lastrowid
                connection.execute("REPLACE INTO contents VALUES (?, ?)", [entry, data])

    def _make_room(self, connection: sqlite3.Connection, size: int) -> bool:
        """Evict the least recently used, but nothing of this run: a set larger than the cache would
        otherwise push out its own beginning, and a second run would find nothing."""
        used = (
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        while connection.execute(used).fetchone()[0] + size > self._limit:
            query = "SELECT id FROM entries WHERE used < ? ORDER BY used LIMIT 1"
            oldest = connection.execute(query, [self._opened]).fetchone()
            if oldest is None:
                return False
            _delete(connection, oldest[0])
        return True

    def _transact(self, work: Callable[[sqlite3.Connection, Any], Value], argument: Any) -> Value | None:
        with self._lock:
            try:
                if self._connection:
                    with self._connection:
                        self._connection.execute("BEGIN IMMEDIATE")
                        return work(self._connection, argument)
            except sqlite3.DatabaseError as error:
                self._give_up(error)
        return None

    def _give_up(self, error: Exception) -> None:
        self.close()
        if type(error) is sqlite3.DatabaseError:  # Damaged, not busy or full: the next run starts afresh.
            cache_path().unlink(missing_ok=True)
        logging.getLogger("vpr").warning(f"vpr: going on without the cache {cache_path()}: {error}")


def _delete(connection: sqlite3.Connection, entry: int) -> None:
    connection.execute("DELETE FROM entries WHERE id = ?", [entry])
    connection.execute("DELETE FROM contents WHERE id = ?", [entry])
