"""Reading from SQLite on demand, and writing to it off the frame's path."""

import json
import os
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from vpr.database import mapfile
from vpr.database.schema import META, read_meta
from vpr.database.sidecars import MARK_COMMIT
from vpr.database.table import Reader, Table
from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_COMMIT_SECONDS = 0.25
_MAX_QUEUED = 2048  # Statements. A caller who outruns the disk commits them itself.
_TEMPORARY_BATCH = 32  # A temporary map has no thread, so frames pay: seldom, and never much.


class Store:
    """Changes queue up, and a thread commits them, in order, a few times a second.

    Whatever is queued in one hold of `lock` is saved together or not at all. Hold `lock` for every method
    but `flush`, `save`, `keep_up` and `close`, which must be called without it.
    """

    def __init__(self, encoder: "Encoder", path: Path | None, read_only: bool) -> None:
        self.path, self.read_only, self.closed = path, read_only, False
        self.lock = threading.RLock()
        self._committing = threading.Lock() if path else self.lock  # A temporary map has one connection.
        self._queue: list[tuple[str, tuple, Hashable]] = []
        self._unsaved: dict[Hashable, tuple] = {}
        self._meta: dict[str, Any] = {}
        self._failed = self._reported = self._inherited = False
        self._writer: mapfile.Writer | None = None
        with mapfile.explained(path), ExitStack() as resources:
            if path is None:
                self._reader = Reader(mapfile.open_temporary())
                resources.callback(lambda: self._reader.connection.close())
            else:
                self._open(encoder, path, resources)
            self._resources = resources.pop_all()
        with _forking:
            _stores.add(self)

    def _open(self, encoder: "Encoder", path: Path, resources: ExitStack) -> None:
        if not self.read_only:
            resources.enter_context(closing(mapfile.writer_lock(path)))
            if not mapfile.holds_data(path):
                identity = {"fingerprint": encoder.fingerprint, "dimension": int(encoder.dimension)}
                mapfile.create(path, identity | {"encoder": encoder.to_bytes()})
            mapfile.inspect(path, has_lock=True)
        with mapfile.reading(path) as reader:
            fingerprint = read_meta(reader, "fingerprint")
        # Releases may work a fingerprint out differently.
        own = encoder if fingerprint == encoder.fingerprint else mapfile.required_encoder(path)
        if own.fingerprint != encoder.fingerprint:
            raise VprError(
                f"{path} was made with another model or other encoder settings ({own.settings.model}, "
                f"{own.fingerprint}); leave out the preset and encoder settings to use the map's own"
            )
        if not self.read_only:
            self._writer = resources.enter_context(closing(mapfile.Writer(path)))
            stop = threading.Event()
            saver = threading.Thread(target=self._save_until, args=(stop,), name="vpr-map", daemon=True)
            saver.start()
            resources.callback(saver.join)
            resources.callback(stop.set)
        self._reader = resources.enter_context(mapfile.reading(path))

    def _own_reader(self) -> Reader:
        if self._inherited and not self.path:  # A forked process goes on with a copy of a temporary map.
            self._reader, self._inherited = Reader(mapfile.open_temporary(self._reader.connection)), False
        return self._reader

    def write(self, statement: str, values: tuple, address: Hashable = None) -> None:
        if not self.read_only:
            self._queue.append((statement, values, address))
            self._unsaved[address] = values

    def put(self, table: Table, row: tuple) -> None:
        """Add or replace a row, with its checksum."""
        insertion, seal = table.put(row)
        self.write(*insertion, (table, *row[: table.address_length]))
        self.write(*seal)

    def row(self, table: Table, *address: Any) -> tuple | None:
        """Saved or not."""
        try:
            return self._unsaved.get((table, *address)) or self._own_reader().row(table, *address)
        except mapfile.ERRORS as error:
            raise mapfile.explain(error, self.path) from error

    def rows(self, table: Table, where: str = "1", *values: Any) -> Iterator[tuple]:
        """As `Reader.rows`: only those that are saved."""
        with mapfile.explained(self.path):
            yield from self._own_reader().rows(table, where, *values)

    def rows_at(self, table: Table, keys: list[int]) -> list[tuple]:
        """Saved or not, for those `keys` that a table holds. One statement is quicker than many."""
        if not keys:
            return []
        saved = self.rows(table, "key IN (SELECT value FROM json_each(?))", json.dumps(keys))
        return [*saved, *filter(None, (self._unsaved.get((table, key)) for key in keys))]

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """One moment's view, even of a map that is being written."""
        with mapfile.explained(self.path), self._own_reader().connection as connection:
            connection.execute("BEGIN")
            yield

    def set_meta(self, name: str, value: Any) -> None:
        """Only a name's latest value is written. A read-only or temporary map keeps it in memory."""
        self._meta[name] = value

    def meta(self, name: str) -> Any:
        if name in self._meta:
            return self._meta[name]
        with mapfile.explained(self.path):
            return read_meta(self._own_reader(), name)

    def _save_until(self, stop: threading.Event) -> None:
        while not stop.wait(_COMMIT_SECONDS):
            with suppress(VprError):  # `keep_up` tries again, and tells the caller.
                self._commit()

    def _commit(self, fold: bool = False) -> None:
        with self._committing:
            try:
                with mapfile.explained(self.path):
                    self._write_queue()
                    if self._writer:
                        self._writer.check_in_place()
                        if fold:
                            self._writer.fold_log()
            except VprError:
                self._failed = True
                raise
            self._failed = self._reported = False

    def _write_queue(self) -> None:
        with self.lock:
            queue, meta = self._queue.copy(), self._meta.copy() if self.path else {}
        if self.read_only or not (queue or meta):
            return
        with (self._writer or self._own_reader()).connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement, values, _ in queue:
                connection.execute(statement, values)
            for insertion in (insertion for row in meta.items() for insertion in META.put(row)):
                connection.execute(*insertion)
            if self._writer:
                connection.execute(MARK_COMMIT)
        with self.lock:
            del self._queue[: len(queue)]
            for _, values, address in queue:
                if self._unsaved.get(address) is values:
                    del self._unsaved[address]
            for name, value in meta.items():
                if self._meta[name] is value:
                    del self._meta[name]

    def _commit_for_caller(self, fold: bool = False) -> None:
        try:
            self._commit(fold)
        except VprError:
            self._reported = True
            raise

    def _refuse_inherited(self) -> None:
        if self._inherited and self._writer:
            raise VprError(
                f"{self.path} was opened before this process was forked, so it cannot save places here; "
                "open the map in the process that writes it"
            )

    def flush(self) -> None:
        self._refuse_inherited()
        if not self.closed:
            self._commit_for_caller(fold=True)

    def save(self) -> None:
        """Commit what is queued, so that `rows` has it."""
        if self._queue:
            self._commit_for_caller()

    def keep_up(self) -> None:
        """Call before a change: raises, with nothing changed, while the disk refuses what is queued."""
        if self.closed:
            raise VprError("the database is closed")
        if self.read_only:
            raise VprError(f"{self.path} is open read-only; open it for writing to change its places")
        self._refuse_inherited()
        if self._failed or len(self._queue) > (_MAX_QUEUED if self.path else _TEMPORARY_BATCH):
            self._commit_for_caller()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        if not self._inherited:  # Else the files are the parent's to close.
            with self._resources, suppress(*[VprError] * self._reported):
                self._commit_for_caller()
                self._meta.clear()


_stores: WeakSet[Store] = WeakSet()
_forking, _paused = threading.RLock(), ExitStack()


def _pause() -> None:
    """A child has no other threads, so a lock or a transaction that one of them held would never end."""
    _forking.acquire()
    _paused.callback(_forking.release)
    for store in list(_stores):
        _paused.enter_context(store._committing)
        _paused.enter_context(store.lock)


def _resume() -> None:
    _paused.pop_all().close()


def _resume_in_child() -> None:
    for store in _stores:
        store._inherited = True
    _resume()


if sys.platform != "win32":
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
