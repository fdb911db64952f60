"""The MCAP container."""

import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from vpr.sources.bags.salvage.chunks import ChunkedStorage, in_time_order
from vpr.sources.bags.storage import (
    DAMAGE,
    MAX_CHUNK_BYTES,
    RUN_BYTES,
    Channel,
    Message,
    decompress,
    ros2_type,
)

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX, _STATISTICS, _DATA_END = 2, 3, 4, 5, 6, 8, 11, 15
_RECORD = struct.Struct("<BQ")  # Kind and length.
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # Channel and time of arrival.


def _strings(data: memoryview, at: int, count: int) -> Iterator[str]:
    for _ in range(count):
        end = at + 4 + struct.unpack_from("<I", data, at)[0]
        yield bytes(data[at + 4 : end]).decode(errors="replace")
        at = end


def _pairs(data: memoryview, at: int) -> dict[int, int]:
    length = struct.unpack_from("<I", data, at)[0]
    return dict(struct.iter_unpack("<HQ", data[at + 4 : at + 4 + length]))


def _records(data: memoryview, nested: bool = False) -> Iterator[tuple[int, memoryview]]:
    """Records, with those inside chunks in place of the chunks."""
    at = 0
    while at < len(data):
        kind, length = _RECORD.unpack_from(data, at)
        body = data[at + 9 : at + 9 + length]
        at += 9 + length
        if kind == _CHUNK and not nested:
            (codec,) = _strings(body, 28, 1)
            inner = decompress(body[40 + len(codec) :], codec)
            checksum = struct.unpack_from("<I", body, 24)[0]
            if checksum and len(body) == length and zlib.crc32(inner) != checksum:
                raise ValueError("wrong checksum")
            yield from _records(inner, nested=True)
        elif len(body) < length or not kind:
            raise EOFError
        else:
            yield kind, body


class McapStorage(ChunkedStorage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._types: dict[int, str] = {}
        self.unfinished = self.read(max(0, self.size - 8), 8) != _MAGIC or self.size < 45
        if self.unfinished or not self._read_summary():
            self.forget_chunks()
            self._scan()

    def _define(self, kind: int, body: memoryview) -> None:
        if kind == _SCHEMA:
            self._types[struct.unpack_from("<H", body)[0]] = ros2_type(*_strings(body, 2, 1))
        elif kind == _CHANNEL:
            key, schema = struct.unpack_from("<HH", body)
            topic, serialization = _strings(body, 4, 2)
            self.channels[key] = Channel(topic, self._types.get(schema, "unknown"), serialization)

    def _read_summary(self) -> bool:
        """Whether the summary at the end of the file locates all chunks. Every part of it is optional."""
        counts = None
        try:
            position = struct.unpack("<Q", self.read(self.size - 28, 8))[0]
            for kind, body in _records(self.read(position, self.size - 8 - position if position else 0)):
                self._define(kind, body)
                if kind == _STATISTICS:
                    counts = _pairs(body, 42)
                elif kind == _CHUNK_INDEX:
                    start, _, at, length = struct.unpack_from("<4Q", body)
                    self.add_chunk(start, at, length, dict.fromkeys(_pairs(body, 32), 1))
        except DAMAGE:
            return False
        if not counts or any(
            n and (key not in self.channels or not self.counts[key]) for key, n in counts.items()
        ):
            return False
        self.counts = Counter(counts)
        return True

    def _scan(self) -> None:
        position = len(_MAGIC)
        while position < self.size:
            end, last = self._run(position)
            if end == position and not last:
                end = self._resume(position)
                self.lost_bytes += end - position
            else:
                self._survey(position, end)
            position = self.size if last else end

    def _run(self, start: int) -> tuple[int, bool]:
        """Where a chunk, or a run of loose records, ends, and whether the data ends there."""
        end = start
        while end - start < RUN_BYTES and end + 9 <= self.size:
            kind, length = _RECORD.unpack(self.read(end, 9))
            if kind in (_DATA_END, _FOOTER) and length in (4, 20):
                return end, True
            if not 0 < kind < _DATA_END or length > MAX_CHUNK_BYTES or (kind == _CHUNK and end > start):
                break
            end += 9 + length
            if kind == _CHUNK:
                break
        return min(end, self.size), False

    def _resume(self, damaged: int) -> int:
        """The next chunk whose two lengths agree, or message of a known channel that another follows."""
        for found in self.find(rb"[\x05\x06].{4}\0{4}", damaged + 1):
            head = bytes(self.read(found, 53)).ljust(53, b"\0")
            kind, length, key = struct.unpack_from("<BQH", head)
            if kind == _CHUNK and (codec := head[37]) <= 4:
                if length == 40 + codec + struct.unpack_from("<Q", head, 41 + codec)[0]:
                    return found
            elif kind == _MESSAGE and key in self.channels and length > _MESSAGE_HEAD.size:
                following = bytes(self.read(found + 9 + length, 9))
                if following[:1] == head[:1] and following[5:] == head[5:9]:
                    return found
        return self.size

    def _survey(self, position: int, end: int) -> None:
        counts: Counter[int] = Counter()
        start, size = 1 << 62, 0
        try:
            for kind, body in _records(self.read(position, end - position)):
                self._define(kind, body)
                size += 9 + len(body)
                if kind == _MESSAGE:
                    key, time = _MESSAGE_HEAD.unpack_from(body)
                    counts[key] += 1
                    start = min(start, time)
        except DAMAGE:
            self.lost_bytes += max(0, end - position - size)
        self.add_chunk(start, position, end - position, counts)

    def read_chunk(self, position: int, length: int, wanted: Collection[int]) -> Iterator[Message]:
        def messages() -> Iterator[Message]:
            for kind, body in _records(self.read(position, length)):
                if kind == _MESSAGE:
                    key, time = _MESSAGE_HEAD.unpack_from(body)
                    if key in wanted:
                        yield time, self.channels[key], body[_MESSAGE_HEAD.size :]

        return in_time_order(messages())
