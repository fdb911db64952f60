"""The files that SQLite keeps beside a map. It takes any file of such a name for the map's own."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from vpr.errors import VprError

# How each begins, once it is no longer blank. See https://sqlite.org/fileformat.html and walformat.html.
_STARTS = {
    "-wal": (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"),
    "-shm": (b"\x18\xe2\x2d\x00", b"\x00\x2d\xe2\x18"),
    "-journal": (b"\xd9\xd5\x05\xf9",),
}

# Each commit leaves a random token next to the one before. So a log holds the token of every state of the
# map that it can be replayed into, and of no other.
_TOKEN = "vpr commit "
_FORMAT_1 = f"{_TOKEN}of format 1"
_FRESH = f"'{_TOKEN}' || hex(randomblob(16))"
COMMITS = ("CREATE TABLE commits (previous, latest)", f"INSERT INTO commits VALUES ('{_FORMAT_1}', {_FRESH})")
MARK_COMMIT = f"UPDATE commits SET previous = latest, latest = {_FRESH}"


def sidecar(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def _start(file: Path, size: int) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def refuse_namesakes(path: Path) -> None:
    """Stop before SQLite overwrites or deletes a file of the user's."""
    for suffix, starts in _STARTS.items():
        file = sidecar(path, suffix)
        if suffix == "-shm" and sidecar(path, "-wal").exists():
            continue  # It may be in use, and to close it would drop this process's locks on it.
        try:
            is_sqlites = not file.is_symlink() and _start(file, 4) in (*starts, b"", bytes(3), bytes(4))
        except FileNotFoundError:
            continue
        except OSError:
            is_sqlites = False
        if not is_sqlites:
            raise VprError(f"{file} has a name that the map {path} needs for itself; rename one of them")


def _logged_pages(log: Path) -> Iterator[tuple[bytes, bool]]:
    """Each page written since the log last began anew, and whether it ends a commit."""
    with log.open("rb") as stream:
        header = stream.read(32)
        page_bytes = min(int.from_bytes(header[8:12], "big"), 1 << 16)
        while len(frame := stream.read(24)) == 24 and frame[8:16] == header[16:24]:
            yield stream.read(page_bytes), any(frame[4:8])


def open_without_log(path: Path) -> sqlite3.Connection:
    """The file as it lies there, which changes nothing and takes no lock."""
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)
    connection.execute("PRAGMA writable_schema = ON")  # Half-way through taking in its log, it is too short.
    return connection


def has_foreign_log(path: Path) -> bool:
    """Whether the log is that of another map, or of a state of this one that was since replaced."""
    try:
        with closing(open_without_log(path)) as connection:
            token = _FORMAT_1
            if connection.execute("PRAGMA user_version").fetchone()[0] > 1:
                ((token,),) = connection.execute("SELECT CAST(latest AS TEXT) FROM commits")
        has_commit = has_token = False
        for page, ends_commit in _logged_pages(sidecar(path, "-wal")):
            if str(token).encode() in page:
                return False
            has_commit, has_token = has_commit or ends_commit, has_token or _TOKEN.encode() in page
    except (FileNotFoundError, sqlite3.DatabaseError, ValueError):  # No log, or one that the file needs.
        return False
    # Format 1 has no tokens. Its header says only whether it had a log.
    return has_commit and (token != _FORMAT_1 or has_token or _start(path, 19)[18] != 2)


def set_aside(path: Path) -> None:
    """Clear away what another map left. Its log is kept, as that map may only have been moved."""
    for suffix in _STARTS:
        file = sidecar(path, suffix)
        if suffix != "-shm" and file.exists() and file.stat().st_size:
            names = (Path(f"{file}.orphan-{number}") for number in count(1))
            kept = file.rename(next(name for name in names if not os.path.lexists(name)))
            logging.getLogger("vpr").warning(f"vpr: {file} was left by another map; it is now {kept.name}")
        file.unlink(missing_ok=True)
