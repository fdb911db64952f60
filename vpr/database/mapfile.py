"""Creating, opening and locking a map's file."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpr.database import pins, sidecars
from vpr.database.schema import FORMAT_VERSION, META, read_meta, upgrade
from vpr.database.sidecars import sidecar
from vpr.database.table import Damage, Reader
from vpr.errors import VprError
from vpr.locking import FileLock, is_at

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_APPLICATION_ID = int.from_bytes(b"VPRm", "big")
_PATIENCE_SECONDS = 2

_DAMAGED = "is damaged; restore it from a copy, or save its sound places with `vpr map salvage`"
_REMEDIES = {
    "file is not a database": "is not a vpr map, or its start is damaged; check the path",
    "malformed": _DAMAGED,
    "decode": _DAMAGED,
    "no such": _DAMAGED,
    "disk is full": "cannot grow, as the disk is full; the places saved so far are intact. Free some space",
    "disk I/O": "met a disk error, or the disk is full; the places saved so far are intact. Check the disk",
    "readonly": "cannot be written; open it read-only, or copy it to a writable folder",
    "unable to open": "cannot be opened; check its permissions, or, in an unwritable folder, use read-only",
    "locked": "is locked by another program; close that first",
}
# SQLite's message may quote damaged bytes.
ERRORS = (sqlite3.Error, UnicodeDecodeError)


def explain(error: Exception, path: Path | None) -> VprError:
    remedy = next((text for sign, text in _REMEDIES.items() if sign in str(error)), None)
    return VprError(f"{path or 'the temporary map (in $TMPDIR)'} {remedy or f'cannot be used: {error}'}")


@contextmanager
def explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise explain(error, path) from error


def holds_data(path: Path) -> bool:
    """False for a missing file, and for an empty one, as `mktemp` leaves."""
    return path.exists() and (not path.is_file() or path.stat().st_size > 0)


def _connect(target: str | Path, **options: Any) -> sqlite3.Connection:
    return sqlite3.connect(target, isolation_level=None, check_same_thread=False, **options)


def _initialise(connection: sqlite3.Connection, meta: Mapping[str, Any]) -> None:
    connection.executescript(
        f"PRAGMA page_size = 8192; PRAGMA journal_mode = MEMORY; PRAGMA application_id = {_APPLICATION_ID}"
    )
    upgrade(connection)
    with connection:
        connection.execute("BEGIN")
        for statement in (statement for row in meta.items() for statement in META.put(row)):
            connection.execute(*statement)


def open_temporary(original: sqlite3.Connection | None = None) -> sqlite3.Connection:
    """A private map that spills to a nameless file, and is gone when it is closed or its process dies."""
    connection = _connect("")
    connection.execute("PRAGMA secure_delete = OFF")
    if original:
        original.execute("PRAGMA cache_spill = OFF")  # Its file is another process's.
        original.backup(connection)
    else:
        _initialise(connection, {})
    return connection


@contextmanager
def _as_writer(path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError as error:
        raise VprError(f"{path} already has a writer; stop that one, or open the map read-only") from error
    except OSError as error:
        raise VprError(
            f"{path} cannot be written ({error.strerror}); open it read-only, or use a writable folder"
        ) from error


def _name_lock(path: Path) -> FileLock:
    """On the name and not the file, since the log goes by the name."""
    file = path.resolve()
    return FileLock(file.parent / f".{file.name}.vpr-lock")


def writer_lock(path: Path) -> FileLock:
    with _as_writer(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return _name_lock(path)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a draft, which becomes `path` whole or not at all. The caller holds the `writer_lock`."""

    def check_free() -> None:
        if holds_data(path):
            raise VprError(f"{path} exists already; give the name of a new file")
        sidecars.refuse_namesakes(path)

    check_free()
    with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".vpr-draft-") as folder:
        yield (draft := Path(folder, path.name))
        check_free()
        sidecars.set_aside(path)
        draft.replace(path.resolve())


def create(path: Path, meta: Mapping[str, Any]) -> None:
    with drafting(path) as draft, closing(_connect(draft)) as connection:
        _initialise(connection, meta)


def _check_kind(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise VprError(f"{path} is not a vpr map; check the path")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version < 1:
        raise Damage
    if version > FORMAT_VERSION:
        raise VprError(f"{path} has map format {version}, but this vpr reads {FORMAT_VERSION}; upgrade vpr")


def inspect(path: Path, has_lock: bool = False) -> None:
    """See that SQLite may open the map: it would replay, and then delete, whatever lies beside it."""
    if not holds_data(path):
        raise VprError(f"there is no map at {path}; make one with `vpr map build` or `vpr run --map`")
    if not path.is_file():
        raise VprError(f"{path} is a folder or a device, but a map is one file; check the path")
    with closing(sidecars.open_without_log(path)) as connection:
        _check_kind(connection, path)
    sidecars.refuse_namesakes(path)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # A live writer's log can look foreign for a moment, and another reader may be clearing it away.
    while sidecars.has_foreign_log(path):
        try:
            with ExitStack() as stack:
                if not has_lock:
                    stack.enter_context(closing(_name_lock(path)))
                if sidecars.has_foreign_log(path):
                    sidecars.set_aside(path)
        except OSError as error:
            if time.monotonic() > deadline:
                raise VprError(
                    f"{sidecar(path, '-wal')} belongs to another map of that name; "
                    f"copy {path} to another name or folder"
                ) from error
            time.sleep(0.05)


@contextmanager
def reading(path: Path, lenient: bool = False) -> Iterator[Reader]:
    """`lenient` also opens a file that was cut short."""
    with explained(path):
        inspect(path)
        try:
            # "rw" lets SQLite recover from a writer's crash; it falls back to reading where it may not write.
            reader = _open_reader(path, "mode=rw", lenient)
        except sqlite3.OperationalError:
            if os.access(path.resolve().parent, os.W_OK) or sidecar(path, "-wal").exists():
                raise
            # A map that once crashed asks for a log, which a read-only medium has no room for.
            reader = _open_reader(path, "immutable=1", lenient)
        with closing(reader.connection):
            yield reader


def _open_reader(path: Path, mode: str, lenient: bool) -> Reader:
    connection = _connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    try:
        connection.executescript(f"PRAGMA writable_schema = {lenient}; PRAGMA query_only = ON")
        _check_kind(connection, path)
        return Reader(connection)
    except BaseException:
        connection.close()
        raise


class Writer:
    """A connection that writes through a log, to a file in the current format. Hold the `writer_lock`."""

    def __init__(self, path: Path) -> None:
        self._name, self._path = path, path.resolve()
        with _as_writer(path), ExitStack() as stack:
            stack.callback(pins.let_go, self._path)
            pins.claim(self._path)
            self.connection = _connect(self._path)
            stack.callback(self._disconnect)
            self._begin_log()
            pins.pin(self._path)
            self._files = {file: file.stat() for file in (self._path, sidecar(path, "-wal"))}
            self._resources = stack.pop_all()

    def _begin_log(self) -> None:
        execute = self.connection.execute
        # With no journal on the disk, none can be left behind. Leaving the log also needs the file to itself,
        # which keeps format 1 from being upgraded under an older vpr that is writing it.
        if (
            execute("PRAGMA user_version").fetchone()[0] == 1
            or execute("PRAGMA journal_mode").fetchone()[0] != "wal"
        ):
            self.connection.executescript("PRAGMA journal_mode = OFF")
        self.connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            f"PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = {16 << 20};"
        )
        if execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            raise VprError(f"{self._name} is on a file system that cannot hold a log; use a local disk")
        upgrade(self.connection)
        execute(sidecars.MARK_COMMIT)
        self.fold_log()  # From here on the file differs from any copy that was made before.

    def fold_log(self) -> None:
        """Move the log's contents into the file, so that a copy of it alone is complete."""
        self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def check_in_place(self) -> None:
        for file, identity in self._files.items():
            if not is_at(identity, file):
                raise VprError(
                    f"{file} was moved, replaced or deleted while the map was being written; "
                    "close the map and open it again"
                )

    def _disconnect(self) -> None:
        """Leave one file. With a reader or a full disk, that waits for the next opening."""
        with closing(self.connection), suppress(sqlite3.DatabaseError):
            pins.unpin(self._path)
            self.connection.executescript(
                "PRAGMA wal_checkpoint; PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF"
            )

    def close(self) -> None:
        self._resources.close()


def required_encoder(path: Path) -> "Encoder":
    """The encoder that made a map, with its model."""
    from vpr.encoding.encoder import Encoder

    with reading(path) as reader:
        return Encoder.from_bytes(read_meta(reader, "encoder"))


def stored_encoder(path: Path | str) -> "Encoder | None":
    """As `required_encoder`, but None if there is no such file yet."""
    return required_encoder(Path(path)) if holds_data(Path(path)) else None
