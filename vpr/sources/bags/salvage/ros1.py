"""The ROS 1 bag container, format 2.0."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from vpr.errors import VprError
from vpr.sources.bags.salvage.chunks import ChunkedStorage, in_time_order, until_damage
from vpr.sources.bags.storage import (
    DAMAGE,
    MAX_CHUNK_BYTES,
    Channel,
    Message,
    decompress,
    ros2_type,
)

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\2", b"\4", b"\5", b"\6", b"\7"
# Its length, and three short fields in any order.
_CHUNK_HEADER = rb"[\x28\x29]\0{3}(?:.\0{3}(?:op=\x05|size=.{4}|compression=\w{3,4})){3}"

Fields = dict[bytes, bytes]


def _length(data: memoryview, at: int = 0) -> int:
    return struct.unpack_from("<I", data, at)[0]


def _integer(value: bytes) -> int:
    return int.from_bytes(value, "little")


def _nanoseconds(value: bytes | memoryview) -> int:
    seconds, rest = struct.unpack_from("<II", value)
    return seconds * 10**9 + rest


def _fields(header: memoryview) -> Fields:
    fields, at = {}, 0
    while at < len(header):
        end = at + 4 + _length(header, at)
        name, value = bytes(header[at + 4 : end]).split(b"=", 1)
        fields[name], at = value, end
    return fields


def _records(data: memoryview) -> Iterator[tuple[Fields, memoryview]]:
    at = 0
    while at < len(data):
        middle = at + 4 + _length(data, at)
        end = middle + 4 + _length(data, middle)
        if end > len(data):
            raise EOFError
        yield _fields(data[at + 4 : middle]), data[middle + 4 : end]
        at = end


class Ros1Storage(ChunkedStorage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self.read(0, len(_MAGIC)) != _MAGIC:
            raise VprError(f"{path} is not a version 2.0 bag; convert it with `rosbag fix`")
        header, start, length = self._head(len(_MAGIC))
        if b"encryptor" in header:
            raise VprError(f"{path} is encrypted; run `rosbag decrypt` first")
        if not self._read_index(header):
            self.unfinished = True
            self._scan(start + length)
            if (index := _integer(header[b"index_pos"])) < 1 << 48:  # Where the data ended, if it was closed.
                self.lost_bytes += max(0, index - self.size)

    def _head(self, position: int) -> tuple[Fields, int, int]:
        """A record's header, and the position and length of its data."""
        size = _length(self.read(position, 4))
        if size > 1 << 16:
            raise ValueError("no record header")
        head = self.read(position + 4, size + 4)
        return _fields(head[:size]), position + size + 8, _length(head, size)

    def _define(self, fields: Fields, data: memoryview) -> None:
        if fields[b"op"] == _CONNECTION:
            topic, kind = (
                text.decode(errors="replace") for text in (fields[b"topic"], _fields(data)[b"type"])
            )
            self.channels[_integer(fields[b"conn"])] = Channel(topic, ros2_type(kind), "ros1")

    def _read_index(self, header: Fields) -> bool:
        """Whether the index at the end of the file is there, and whole."""
        position, found = _integer(header[b"index_pos"]), 0
        try:
            for fields, data in _records(self.read(position, self.size - position if position else 0)):
                self._define(fields, data)
                if fields[b"op"] == _CHUNK_INFO:
                    counts = dict(struct.iter_unpack("<II", data))
                    self.add_chunk(
                        _nanoseconds(fields[b"start_time"]), _integer(fields[b"chunk_pos"]), 0, counts
                    )
                    found += 1
        except DAMAGE:
            pass
        whole = 0 < position <= self.size and found == _integer(header[b"chunk_count"])
        if not whole:
            self.forget_chunks()
        return whole

    def _scan(self, position: int) -> None:
        """Walk from chunk to chunk. The small index after each one spares unpacking it."""
        while position < self.size:
            try:
                fields, start, length = self._head(position)
                end = start + length
                if fields[b"op"] == _CHUNK:
                    end = self._survey_chunk(position, end if length else self.size)
                elif fields[b"op"] not in (_INDEX, _CONNECTION, _CHUNK_INFO):
                    raise ValueError("no record")
            except DAMAGE:
                end = next(self.find(_CHUNK_HEADER, position + 1), self.size)
                self.lost_bytes += end - position
            position = end

    def _survey_chunk(self, position: int, end: int) -> int:
        counts: Counter[int] = Counter()
        times = []
        for key, count, time in until_damage(self._chunk_index(end)):
            counts[key] = count
            times.append(time)
        if not counts or counts.keys() - self.channels.keys() or self.size - end < 1 << 20:
            records = until_damage(self._unpack(position))
            for fields, data in records:
                self._define(fields, data)
            stored = [fields for fields, _ in records if fields[b"op"] == _MESSAGE]
            counts |= Counter(_integer(fields[b"conn"]) for fields in stored)
            times += [_nanoseconds(fields[b"time"]) for fields in stored]
            if end >= self.size:
                self.lost_bytes += max(0, self.size - position - sum(len(data) for _, data in records))
        self.add_chunk(min(times, default=0), position, 0, counts)
        return end

    def _chunk_index(self, position: int) -> Iterator[tuple[int, int, int]]:
        while (head := self._head(position))[0][b"op"] == _INDEX:
            fields, start, length = head
            yield _integer(fields[b"conn"]), _integer(fields[b"count"]), _nanoseconds(self.read(start, 8))
            position = start + length

    def _unpack(self, position: int) -> Iterator[tuple[Fields, memoryview]]:
        fields, start, length = self._head(position)
        data = self.read(start, length or MAX_CHUNK_BYTES)  # The chunk being written has no length yet.
        yield from _records(decompress(data, fields[b"compression"].decode()))

    def read_chunk(self, position: int, length: int, wanted: Collection[int]) -> Iterator[Message]:
        return in_time_order(
            (_nanoseconds(fields[b"time"]), self.channels[key], data)
            for fields, data in self._unpack(position)
            if fields[b"op"] == _MESSAGE and (key := _integer(fields[b"conn"])) in wanted
        )
