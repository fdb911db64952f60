"""Locks that stand in for SQLite's own, which a process loses when it closes any descriptor of the file.

To copy an open map is enough. The next program to read it would then delete the log under its writer.
Linux has locks that belong to one descriptor; elsewhere, the writer can only notice the loss.
"""

import os
import struct
import sys
from io import FileIO
from pathlib import Path

from vpr.database.sidecars import sidecar
from vpr.locking import is_at

# The bytes that SQLite locks to say "in use"; see https://sqlite.org/walformat.html.
_SHARED = (1 << 30) + 2, 510
_INDEX_IN_USE = 128, 1
_WRITER = sum(_SHARED), 1  # Ours.

# Kept open while a reader of this process may have locks that closing them would drop.
_open: dict[Path, FileIO] = {}


def _set(file: Path, kind: str, start: int = 0, length: int = 0) -> None:
    if sys.platform == "linux":
        import fcntl

        request = struct.pack("hhqqi0q", getattr(fcntl, kind), os.SEEK_SET, start, length, 0)
        try:
            fcntl.fcntl(_open[file], fcntl.F_OFD_SETLK, request)
        except OSError as error:
            if isinstance(error, BlockingIOError):  # Any other says that the file system has no such locks.
                raise


def _lock(file: Path, kind: str, span: tuple[int, int]) -> None:
    if file in _open and not is_at(os.fstat(_open[file].fileno()), file):
        _open.pop(file).close()
    if file not in _open:
        _open[file] = FileIO(file, "r+")
    _set(file, kind, *span)


def claim(path: Path) -> None:
    """Raises BlockingIOError if the file has a writer under another name."""
    _lock(path, "F_WRLCK", _WRITER)


def pin(path: Path) -> None:
    _lock(path, "F_RDLCK", _SHARED)
    _lock(sidecar(path, "-shm"), "F_RDLCK", _INDEX_IN_USE)


def unpin(path: Path) -> None:
    for file in {path, sidecar(path, "-shm")} & set(_open):
        _set(file, "F_UNLCK")


def let_go(path: Path) -> None:
    """After the writer's connection is closed."""
    if not sidecar(path, "-wal").exists():
        for file in {path, sidecar(path, "-shm")} & set(_open):
            _open.pop(file).close()


def _leave_to_parent() -> None:
    while _open:
        _open.popitem()[1].close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
