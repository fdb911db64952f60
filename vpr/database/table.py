"""Tables whose rows have checksums, and reading them so that damage cannot pass for data."""

import sqlite3
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from xxhash import xxh3_64_intdigest

MASK = (1 << 32) - 1
Statement = tuple[str, tuple]


class Damage(sqlite3.DatabaseError):
    def __init__(self) -> None:
        super().__init__("malformed row")


def _canonical(value: Any) -> bytes:
    """The same before and after SQLite, which turns NaN into NULL, and whole floats into integers."""
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        return b"b%d:%b" % (len(value), value)
    return b"-" if value is None or value != value else struct.pack("<cd", b"n", value + 0.0)


def any_checksum(*row: Any) -> int:
    return xxh3_64_intdigest(b"".join(map(_canonical, row))) & MASK


@dataclass(frozen=True, eq=False)
class Table:
    """The checksums are in a table of their own, so that a row cannot go missing unnoticed either."""

    name: str
    definition: str  # The columns in SQL. The first `address_length` of them identify a row.
    address_length: int = 1
    place_keys: tuple[str, ...] = ()  # Columns that name a place: its removal takes the row along.
    checksum: Callable[..., int] = any_checksum
    part_of: str = ""  # The table that holds these columns among others, if they are not a table themselves.

    @cached_property
    def columns(self) -> list[str]:
        return [column.split()[0] for column in self.definition.split(",")]

    @cached_property
    def address(self) -> str:
        return ", ".join(self.columns[: self.address_length])

    @cached_property
    def at_address(self) -> str:
        return " AND ".join(f"{column} = ?" for column in self.columns[: self.address_length])

    @property
    def source(self) -> str:
        return self.part_of or self.name

    @property
    def checksums(self) -> str:
        return f"{self.name}_checksums"

    def seal(self, row: tuple) -> Statement:
        return _insert(self.checksums, (*row[: self.address_length], self.checksum(*row)))

    def put(self, row: tuple) -> list[Statement]:
        """Add the row, or replace the one at its address."""
        return [_insert(self.name, row), self.seal(row)]

    def install(self, connection: sqlite3.Connection) -> None:
        """Make the table unless the file has it, and the checksums of the rows that it holds."""
        address = self.definition.split(",")[: self.address_length]
        if not self.part_of:
            is_keyed = "PRIMARY KEY" in self.definition
            unique = "" if is_keyed else f", UNIQUE ({self.address})"
            connection.execute(f"CREATE TABLE IF NOT EXISTS {self.name} ({self.definition}{unique})")
        columns = ", ".join(" ".join(column.split()[:2]) for column in address)
        connection.execute(
            f"CREATE TABLE {self.checksums} ({columns}, checksum INTEGER, PRIMARY KEY ({self.address})) "
            "WITHOUT ROWID"
        )
        same = " AND ".join(f"{column} = old.{column}" for column in self.columns[: self.address_length])
        connection.execute(
            f"CREATE TRIGGER forget_{self.checksums} AFTER DELETE ON {self.source} "
            f"BEGIN DELETE FROM {self.checksums} WHERE {same}; END"
        )
        for column in self.place_keys:
            if column != self.columns[0]:
                connection.execute(f"CREATE INDEX {self.name}_by_{column} ON {self.name} ({column})")
            connection.execute(
                f"CREATE TRIGGER forget_{self.name}_by_{column} AFTER DELETE ON places "
                f"BEGIN DELETE FROM {self.name} WHERE {column} = old.key; END"
            )
        for row in connection.execute(_select(self, "1", False)):
            connection.execute(*self.seal(row))


def _insert(table: str, row: tuple) -> Statement:
    return f"INSERT OR REPLACE INTO {table} VALUES (?{', ?' * (len(row) - 1)})", row


@cache
def _select(table: Table, where: str, checked: bool) -> str:
    columns, source = ", ".join(table.columns), table.source
    if checked:
        columns += ", checksum"
        source += f" LEFT JOIN {table.checksums} USING ({table.address})"
    return f"SELECT {columns} FROM {source} WHERE {where} ORDER BY {table.address}"


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


class Reader:
    """Reads a file of any format: a table that it lacks is empty, and format 1 has nothing to check."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection, self._names = connection, table_names(connection)
        self.version: int = connection.execute("PRAGMA user_version").fetchone()[0]

    def rows(self, table: Table, where: str = "1", *values: Any) -> Iterator[tuple]:
        """In the order of their addresses, whose columns are the only ones that `where` may name."""
        if self._names.isdisjoint((table.source, table.checksums)):
            return
        if self.version == 1:
            yield from self.connection.execute(_select(table, where, False), values)
            return
        # The count is fetched once the rows have begun, so that both are of one moment.
        counting = self.connection.execute(f"SELECT count(*) FROM {table.checksums} WHERE {where}", values)
        cursor = self.connection.execute(_select(table, where, True), values)
        ((missing,),) = counting.fetchall()
        for found in cursor:
            missing -= 1
            yield _verified(table, found)
        if missing:
            raise Damage

    def row(self, table: Table, *address: Any) -> tuple | None:
        if table.checksums in self._names:  # A row that is there needs no count.
            for found in self.connection.execute(_select(table, table.at_address, True), address).fetchall():
                return _verified(table, found)
        return next(iter([*self.rows(table, table.at_address, *address)]), None)


def _verified(table: Table, found: tuple) -> tuple:
    row = found[:-1]
    try:
        if table.checksum(*row) == found[-1]:
            return row
    except (TypeError, struct.error):  # Damage has changed a value's type.
        pass
    raise Damage
