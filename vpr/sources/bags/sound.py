"""Reading a sound file through `rosbags`. From where that fails, the file is salvaged."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rosbags import rosbag1, rosbag2
from rosbags.rosbag1.reader import decompressors
from rosbags.rosbag2.storage_mcap import DECOMPRESSORS

from vpr.errors import VprError
from vpr.sources.bags.storage import DAMAGE, MAX_CHUNK_BYTES, Channel, Message, Storage, decompress, ros2_type

MAX_INDEXED_MESSAGES = 1_000_000  # Of a ROS 1 file: rosbags holds 170 bytes for each, on every topic.


def _unpack(codec: str, data: bytes, limit: int = MAX_CHUNK_BYTES) -> bytes:
    return bytes(decompress(data, codec, limit))


# rosbags refuses an MCAP chunk that outgrows its stated size only once it has unpacked all of it.
DECOMPRESSORS.update({codec: partial(_unpack, codec) for codec in ("lz4", "zstd")})
_ROS1_CODECS = {decompressors[codec]: partial(_unpack, codec) for codec in ("lz4", "bz2")}


class _Ros1Reader(rosbag1.Reader):
    _indexed = 0

    def read_chunk(self) -> Any:
        chunk = super().read_chunk()
        return chunk._replace(decompressor=_ROS1_CODECS.get(chunk.decompressor, chunk.decompressor))

    def read_chunk_info(self) -> Any:
        info = super().read_chunk_info()
        self._indexed += sum(info.connection_counts.values())
        if self._indexed > MAX_INDEXED_MESSAGES:
            raise rosbag1.ReaderError("the index is too large to hold")
        return info


def _opened(path: Path, kind: str) -> Any:
    """The readers of single files, since rosbags' others go by suffixes and trust metadata.yaml."""
    reader: Any
    if kind == "ros1":
        reader = _Ros1Reader(path)
    elif kind == "mcap":
        reader = rosbag2.Reader.STORAGE_PLUGINS[".mcap"](path)
    else:  # It puts the path into a URI as it stands.
        reader = rosbag2.Reader.STORAGE_PLUGINS[".db3"](Path(quote(os.fsencode(path.resolve()))))
    reader.open()
    return reader


class SoundStorage(Storage):
    """Opening it raises, with any kind of error, if rosbags cannot read the file."""

    def __init__(self, path: Path, kind: str, salvage: Callable[[Path], Storage], stay_open: bool) -> None:
        """`stay_open` spares reading the index again for each pass, at the cost of holding it."""
        super().__init__(path)
        self._kind, self._salvage, self._stay_open = kind, salvage, stay_open
        self._idle: list[Any] = []
        reader = _opened(path, kind)
        try:
            self._survey(reader)
        except BaseException:
            reader.close()
            raise
        self._release(reader)

    def _survey(self, reader: Any) -> None:
        for each in reader.connections:
            serialization = "ros1" if self._kind == "ros1" else str(each.ext.serialization_format)
            self.channels[each.id] = Channel(str(each.topic), ros2_type(each.msgtype), serialization)
            self.counts[each.id] = each.msgcount
        self.start = int((reader if self._kind == "ros1" else reader.metadata).start_time)
        if self._kind == "mcap":
            indexed: Counter[int] = Counter()
            for chunk in reader.chunks:
                indexed.update(chunk.channel_count)
                if chunk.uncompressed_size > MAX_CHUNK_BYTES:
                    raise ValueError("chunk too large")
            if indexed != self.counts:
                raise ValueError("rosbags would skip or misorder the messages that have no index")
        if not self.counts.total():
            raise ValueError("a file may look empty because its recorder was killed")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        wanted = {key for key, channel in self.channels.items() if channel.topic in topics}
        remaining = sum(self.counts[key] for key in wanted)
        latest, at_latest = -1, Counter[str]()
        with closing(self._read(wanted)) as messages:
            for message in islice(messages, remaining):
                if message[0] > latest:
                    latest = message[0]
                    at_latest.clear()
                at_latest[message[1].topic] += 1
                remaining -= 1
                yield message
        if not (remaining and self._salvaged):
            return
        for time, channel, data in self._salvaged.messages(topics):
            if time == latest and at_latest[channel.topic]:
                at_latest[channel.topic] -= 1
            elif time >= latest:
                yield time, channel, data

    def _read(self, wanted: Collection[int]) -> Generator[Message, None, None]:
        """The messages up to the first fault, which rosbags reports with errors of all kinds."""
        with suppress(Exception):
            reader = self._idle.pop() if self._idle else _opened(self.path, self._kind)
            try:
                for each, time, data in reader.messages([c for c in reader.connections if c.id in wanted]):
                    if each.id not in wanted or not isinstance(data, bytes) or not isinstance(time, int):
                        return
                    yield time, self.channels[each.id], data
            finally:
                self._release(reader)

    @cached_property
    def _salvaged(self) -> Storage | None:
        with suppress(VprError, *DAMAGE):
            return self._salvage(self.path)
        return None

    def _release(self, reader: Any) -> None:
        if self._stay_open and not self._idle:
            self._idle.append(reader)
        else:
            reader.close()

    def close(self) -> None:
        self._stay_open = False
        while self._idle:
            self._idle.pop().close()
