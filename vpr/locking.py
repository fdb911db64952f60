"""A lock on a name, which the system releases if the process dies."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


class FileLock:
    """Raises BlockingIOError if another holds it, in this process or any other. The file lasts as long."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        while True:
            self._file = self._path.open("ab", buffering=0)
            try:
                _lock(self._file.fileno())
            except OSError:
                self._file.close()
                raise
            if is_at(os.fstat(self._file.fileno()), self._path):
                break
            self._file.close()  # Its last holder removed it meanwhile.
        _held.add(self)

    def close(self) -> None:
        if not self._file.closed:
            with self._file, suppress(OSError):
                self._path.unlink()


def is_at(file: os.stat_result, path: Path) -> bool:
    try:
        return os.path.samestat(file, path.stat())
    except FileNotFoundError:
        return False


def _lock(descriptor: int) -> None:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        raise BlockingIOError from error
    except OSError:  # Some cluster file systems have no locks.
        pass


def _leave_to_parent() -> None:
    for lock in _held:
        lock._file.close()


_held: WeakSet[FileLock] = WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
