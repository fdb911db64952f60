"""Checking the whole of a map, and reading what is left of a damaged one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vpr.database import mapfile
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.schema import (
    ATTACHMENTS,
    ENTRIES,
    LINKS,
    META,
    NODES,
    PLACES,
    RECORDINGS,
    TABLES,
    VECTORS,
    check_structure,
    row_place,
)
from vpr.database.table import Damage, Reader, Table
from vpr.database.vectors import SCALE_BYTES
from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

SOUND, UNCHECKED, LOST = "sound", "kept unchecked, for want of checksums", "lost"
# Without a checksum, damage may show only when a row is decoded.
_UNREADABLE = (*mapfile.ERRORS, TypeError, ValueError)


def verify(path: Path) -> tuple[int, bool]:
    """Read every byte. Return the number of places, and whether there were checksums to compare."""
    with mapfile.reading(path) as reader:
        reader.connection.execute("BEGIN")
        check_structure(reader.connection)
        counts = {table: sum(1 for _ in reader.rows(table)) for table in TABLES}
        return counts[PLACES], reader.version > 1


class DamagedMap:
    """Reads row by row, since a scan ends at the first damage. `counts` says what became of the places."""

    def __init__(self, reader: Reader, path: Path) -> None:
        self._reader, self._path, self._execute = reader, path, reader.connection.execute
        self._execute("BEGIN")
        self.counts: Counter[str] = Counter()

    def _read(self, table: Table, first: Any) -> tuple[list[tuple], bool]:
        """The rows whose first column is `first`, and whether their checksums vouch for them all."""
        where = f"WHERE {table.columns[0]} = ?"
        rows, checksums, is_readable = [], {}, False
        with suppress(*mapfile.ERRORS):
            rows, is_readable = (
                self._execute(f"SELECT * FROM {table.name} {where}", (first,)).fetchall(),
                True,
            )
        with suppress(*mapfile.ERRORS):
            found = self._execute(f"SELECT * FROM {table.checksums} {where}", (first,))
            checksums = {row[:-1]: row[-1] for row in found}
        if table is ATTACHMENTS and len(rows) < max(len(checksums), 1):  # Their index may be what is damaged.
            query = "SELECT * FROM attachments WHERE rowid = ?"
            rows = [row for at in self._attachments[first] for row in self._execute(query, (at,))]
        rows = [row for row in rows if row[0] == first]  # A damaged index may lead to those of others.
        actual = {row[: table.address_length]: table.checksum(*row) for row in rows}
        if checksums.items() - actual.items() or not (rows or is_readable):
            raise Damage
        return rows, self._reader.version > 1 and checksums == actual

    @cached_property
    def _attachments(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        with suppress(*mapfile.ERRORS):
            for at, key in self._execute("SELECT rowid, key FROM attachments NOT INDEXED"):
                found[key].append(at)
        return found

    def _value(self, table: Table, address: Any) -> Any:
        with suppress(*_UNREADABLE):
            ((_, value),), _ = self._read(table, address)
            return value
        return None

    def encoder(self, given: "Encoder | None") -> "Encoder":
        """The map's own, if it can be read; else the one that the user says made the map."""
        from vpr.encoding.encoder import Encoder

        with suppress(VprError):
            return Encoder.from_bytes(self._value(META, "encoder"))
        if given is None:
            raise VprError(f"{self._path} has lost its encoder; give the --preset or --config that made it")
        if self._value(META, "fingerprint") not in (None, given.fingerprint):
            raise VprError(f"{self._path} was made with another encoder; give the settings that made it")
        return given

    @cached_property
    def keys(self) -> list[int]:
        """Those of which any table has a trace."""
        with suppress(*mapfile.ERRORS):
            return [row[0] for row in self._reader.rows(ENTRIES)]
        keys: set[int] = set()
        for name in ("places", "vectors", PLACES.checksums, ENTRIES.checksums, VECTORS.checksums):
            for order in ("ASC", "DESC"):
                with suppress(*mapfile.ERRORS):
                    keys.update(
                        key for (key,) in self._execute(f"SELECT key FROM {name} ORDER BY key {order}")
                    )
        return sorted(key for key in keys if isinstance(key, int))

    def copy_to(self, database: PlaceDatabase) -> Iterator[int]:
        """Yield each key when it is dealt with. A place that is damaged in any part is left out."""
        width = database.encoder.dimension + SCALE_BYTES
        copies: dict[int, int] = {}
        for key in self.keys:
            try:
                place, novelty, packed, attachments, checked = self._place(key, width)
            except _UNREADABLE:
                self.counts[LOST] += 1
            else:
                copies[key] = database.restore(place, novelty, packed, attachments).key
                self.counts[SOUND if checked else UNCHECKED] += 1
            yield key
        for key, copy in copies.items():  # Of the graph, only the damaged row is lost.
            with suppress(*_UNREADABLE):
                for _, data in self._vouched(NODES, key):
                    database.put_node(copy, data)
            with suppress(*_UNREADABLE):
                for _, other, data in self._vouched(LINKS, key):
                    database.put_link(copy, copies.get(other, -1), data)
        if self.counts[LOST] == len(self.keys):
            raise VprError(f"no place of {self._path} can be read; restore it from a copy")

    def _vouched(self, table: Table, key: int) -> list[tuple]:
        rows, checked = self._read(table, key)
        return rows if checked else []

    def _place(self, key: int, width: int) -> tuple[Place, float, np.ndarray, dict[str, bytes], bool]:
        read = (self._read(table, key) for table in (PLACES, VECTORS, ATTACHMENTS))
        ((row,), ((_, vectors),), attachments), checked = zip(*read, strict=True)
        name = self._value(RECORDINGS, row[1])
        place = row_place(row, f"salvaged-{row[1]}" if name is None else json.loads(name))
        packed = np.frombuffer(bytearray(vectors), np.int8).reshape(-1, width)
        return place, float(row[2]), packed, {name: data for _, name, data in attachments}, all(checked)
