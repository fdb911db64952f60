"""Reading from SQLite on demand, and writing to it off the frame's path."""

import json
import sqlite3
import threading
from collections.abc import Hashable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpr.database import mapfile
from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_COMMIT_SECONDS = 0.25
_MAX_QUEUED = 1024  # Statements. A caller who outruns the disk commits them itself.
_TEMPORARY_BATCH = 16  # A temporary map has no thread, so frames pay: seldom, and never much.


class Store:
    """Changes queue up, and a thread commits them, in order, a few times a second.

    Whatever is queued in one hold of `lock` is saved together or not at all. Hold `lock` for every method
    but `commit`, `keep_up` and `close`, which must be called without it.
    """

    def __init__(self, encoder: "Encoder", path: Path | None, read_only: bool) -> None:
        self.path, self.read_only, self.closed = path, read_only, False
        self.lock = threading.RLock()
        self._committing = threading.Lock() if path else self.lock  # A temporary map has one connection.
        self._queue: list[tuple[str, tuple, Hashable]] = []
        self._unsaved: dict[Hashable, tuple] = {}
        self._meta: dict[str, Any] = {}
        self._failed = self._reported = False
        with mapfile.explained(path), ExitStack() as resources:
            if path is None:
                self.reader = self._writer = resources.enter_context(closing(mapfile.open_temporary()))
            else:
                self._open(encoder, path, resources)
            self._resources = resources.pop_all()

    def _open(self, encoder: "Encoder", path: Path, resources: ExitStack) -> None:
        if not self.read_only:
            path.parent.mkdir(parents=True, exist_ok=True)
            resources.enter_context(closing(mapfile.WriterLock(path)))
            if not mapfile.holds_data(path):
                identity = {"fingerprint": encoder.fingerprint, "dimension": int(encoder.dimension)}
                mapfile.create(path, identity | {"encoder": encoder.to_bytes()})
        with closing(mapfile.open_reader(path)) as reader:
            fingerprint = mapfile.read_meta(reader, "fingerprint")
        # Releases may work a fingerprint out differently.
        own = encoder if fingerprint == encoder.fingerprint else mapfile.required_encoder(path)
        if own.fingerprint != encoder.fingerprint:
            raise VprError(
                f"{path} was made with another model or other encoder settings ({own.settings.model}, "
                f"{own.fingerprint}); leave out the preset and encoder settings to use the map's own"
            )
        if not self.read_only:
            self._writer = mapfile.open_writer(path)
            resources.callback(mapfile.close_writer, self._writer)
            stop = threading.Event()
            saver = threading.Thread(target=self._save_until, args=(stop,), name="vpr-map", daemon=True)
            saver.start()
            resources.callback(saver.join)
            resources.callback(stop.set)
        self.reader = resources.enter_context(closing(mapfile.open_reader(path)))

    def write(self, statement: str, values: tuple, address: Hashable = None) -> None:
        """Until they are committed, `unsaved(address)` gives the values back."""
        if not self.read_only:
            self._queue.append((statement, values, address))
            self._unsaved[address] = values

    def unsaved(self, address: Hashable) -> tuple | None:
        return self._unsaved.get(address)

    def read(self, query: str, *values: Any) -> list[tuple]:
        try:
            return self.reader.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise mapfile.explain(error, self.path) from error

    def row(self, table: str, key: int) -> tuple | None:
        """A row that was written at the address `(table, key)`."""
        return self.unsaved((table, key)) or next(
            iter(self.read(f"SELECT * FROM {table} WHERE key = ?", key)), None
        )

    def blobs(self, table: str, keys: list[int]) -> dict[int, bytes]:
        """The data of those `keys` that a table of keys and data holds."""
        if not keys:
            return {}
        query = f"SELECT key, data FROM {table} WHERE key IN (SELECT value FROM json_each(?))"
        unsaved = (self.unsaved((table, key)) for key in keys)
        return dict([*self.read(query, json.dumps(keys)), *filter(None, unsaved)])

    def set_meta(self, name: str, value: Any) -> None:
        """Only a name's latest value is written. A read-only or temporary map keeps it in memory."""
        self._meta[name] = value

    def meta(self, name: str) -> Any:
        if name in self._meta:
            return self._meta[name]
        with mapfile.explained(self.path):
            return mapfile.read_meta(self.reader, name)

    def _save_until(self, stop: threading.Event) -> None:
        while not stop.wait(_COMMIT_SECONDS):
            with suppress(sqlite3.Error):  # `keep_up` tries again, and tells the caller.
                self._commit()

    def _commit(self) -> None:
        with self._committing:
            with self.lock:
                queue, meta = self._queue.copy(), self._meta.copy() if self.path else {}
            if self.read_only or not (queue or meta):
                return
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    for statement, values, _ in queue:
                        self._writer.execute(statement, values)
                    self._writer.executemany(mapfile.SET_META, meta.items())
            except sqlite3.Error:
                self._failed = True
                raise
            with self.lock:
                self._failed = self._reported = False
                del self._queue[: len(queue)]
                for _, _, address in queue:
                    self._unsaved.pop(address, None)
                for name, value in meta.items():
                    if self._meta[name] is value:
                        del self._meta[name]

    def commit(self) -> None:
        try:
            self._commit()
        except sqlite3.Error as error:
            self._reported = True
            raise mapfile.explain(error, self.path) from error

    def keep_up(self) -> None:
        """Call before a change: raises, with nothing changed, while the disk refuses what is queued."""
        if self.closed:
            raise VprError("the database is closed")
        if self.read_only:
            raise VprError(f"{self.path} is open read-only; open it for writing to change its places")
        if self._failed or len(self._queue) > (_MAX_QUEUED if self.path else _TEMPORARY_BATCH):
            self.commit()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        with self._resources, suppress(*[VprError] * self._reported):
            self.commit()
            self._meta.clear()
