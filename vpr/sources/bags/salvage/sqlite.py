"""rosbag2's sqlite3 container. Where SQLite cannot list the rows, the file is searched page by page."""

import sqlite3
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from vpr.errors import VprError
from vpr.sources.bags.salvage.chunks import ChunkedStorage, in_time_order
from vpr.sources.bags.storage import (
    DAMAGE,
    MAX_CHUNK_BYTES,
    Channel,
    Message,
    ros2_type,
)

_ROWS_A_CHUNK = 256
_TABLE_LEAF = 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # By serial type; 8 and 9 mean 0 and 1.


class SqliteStorage(ChunkedStorage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._page_size, self._reserved, pages = struct.unpack(">16xH2xB7xI", self.read(0, 32))
        self._page_size = 65536 if self._page_size == 1 else self._page_size
        self._by_page = False
        try:
            with closing(self._connect()) as database:
                query = "SELECT id, name, type, serialization_format FROM topics"
                for key, topic, kind, serialization in database.execute(query):
                    self.channels[key] = Channel(str(topic), ros2_type(str(kind)), str(serialization))
                self.lost_bytes = max(0, pages * self._page_size - self.size)
                self.unfinished = self.lost_bytes > 0
                self._by_page = self.unfinished or not self._survey(database)
        except sqlite3.Error as error:
            raise VprError(
                f"{path} is no ROS 2 bag, or has lost its list of topics ({error!r:.80})"
            ) from error
        if self._by_page:
            self.unfinished = True
            self._search_pages()

    def _connect(self) -> sqlite3.Connection:
        # Immutable: SQLite then takes no lock, and leaves no file beside the bag.
        uri = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema=ON")  # Accept a file shorter than its header says.
        return database

    def _survey(self, database: sqlite3.Connection) -> bool:
        query = f"""SELECT id / {_ROWS_A_CHUNK}, topic_id, count(*), min(timestamp) FROM messages NOT INDEXED
            GROUP BY 1, 2"""
        try:
            for chunk, rows in groupby(database.execute(query), itemgetter(0)):
                _, keys, counts, starts = zip(*rows, strict=True)
                self.add_chunk(min(starts), chunk * _ROWS_A_CHUNK, 0, dict(zip(keys, counts, strict=True)))
        except (sqlite3.DatabaseError, TypeError):
            self.forget_chunks()
            return False
        return True

    def read_chunk(self, position: int, length: int, wanted: Collection[int]) -> Iterator[Message]:
        if self._by_page:
            return in_time_order(self._salvage(position, wanted))
        return self._select(position, wanted)

    def _select(self, first: int, wanted: Collection[int]) -> Iterator[Message]:
        # Damage can put a value of any type in any column. What it costs shows when the counts are compared.
        rows = """SELECT timestamp, id, topic_id FROM messages
            WHERE id >= ? AND id < ? AND typeof(timestamp) = 'integer' AND typeof(topic_id) = 'integer'"""
        content = "SELECT data FROM messages WHERE id = ? AND typeof(data) = 'blob'"
        with closing(self._connect()) as database, suppress(sqlite3.DatabaseError):
            for time, row, key in sorted(database.execute(rows, (first, first + _ROWS_A_CHUNK))):
                with suppress(sqlite3.DatabaseError):
                    for (data,) in database.execute(content, (row,)) if key in wanted else ():
                        yield time, self.channels[key], data

    def _search_pages(self) -> None:
        """Pages that index the rows are written last, so rows outlive them."""
        with self.path.open("rb", buffering=0) as file:
            for position in range(self._page_size, self.size - self._page_size + 1, self._page_size):
                file.seek(position)
                if file.read(1)[0] == _TABLE_LEAF and (rows := list(self._rows(position))):
                    self.add_chunk(min(row[0] for row in rows), position, 0, Counter(row[1] for row in rows))

    def _rows(self, position: int) -> Iterator[tuple[int, int, memoryview, int, int]]:
        """A leaf's messages: time, channel, the data on this page, how much more there is, and where."""
        page, usable = self.read(position, self._page_size), self._page_size - self._reserved
        for cell in range(min(int.from_bytes(page[3:5], "big"), usable // 8)):
            with suppress(*DAMAGE):
                size, at = _varint(page, struct.unpack_from(">H", page, 8 + 2 * cell)[0])
                start = _varint(page, at)[1]
                least = (usable - 12) * 32 // 255 - 23  # The file format's rule for what stays on the page.
                local = size if size <= usable - 35 else least + (size - least) % (usable - 4)
                local = local if local <= usable - 35 else least
                header, no_id, key_type, time_type = page[start : start + 4]
                data_type, at = _varint(page, start + 4)
                if no_id or at != start + header or data_type < 12 or data_type % 2 or size > MAX_CHUNK_BYTES:
                    continue  # A row of another table.
                key, at = _integer(page, at, key_type)
                time, at = _integer(page, at, time_type)
                following = int.from_bytes(page[start + local : start + local + 4], "big")
                yield time, key, page[at : start + local], size - local, following

    def _salvage(self, position: int, wanted: Collection[int]) -> Iterator[Message]:
        visited = {0}  # No page holds two rows' data, so damage can make no ring of pages.
        with self.path.open("rb") as file:
            for time, key, start, remaining, page in self._rows(position):
                if key in wanted and (rest := self._overflow(file, page, remaining, visited)) is not None:
                    yield time, self.channels[key], b"".join([start, *rest])

    def _overflow(self, file: BinaryIO, page: int, remaining: int, visited: set[int]) -> list[bytes] | None:
        parts = []
        while remaining:
            length = min(remaining, self._page_size - self._reserved - 4)
            file.seek(max(0, page - 1) * self._page_size)
            data = file.read(4 + length)
            if page in visited or len(data) < 4 + length:
                return None
            visited.add(page)
            parts.append(data[4:])
            page, remaining = int.from_bytes(data[:4], "big"), remaining - length
        return parts


def _varint(page: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index in range(at, at + 8):
        value = value << 7 | page[index] & 127
        if page[index] < 128:
            return value, index + 1
    return value << 8 | page[at + 8], at + 9


def _integer(page: memoryview, at: int, serial_type: int) -> tuple[int, int]:
    end = at + _INTEGER_SIZES[serial_type]
    return int.from_bytes(page[at:end], "big", signed=True) + (serial_type == 9), end
