"""What the three containers share: a file is chunks of messages, which are merged by time of arrival.

rosbags decodes the messages. Its own readers are not used: they refuse files that a crash left unfinished,
trust metadata over the files, and hold an index of every message of a ROS 1 bag.
"""

import bz2
import heapq
import re
import struct
import sys
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CHUNK_BYTES = 1 << 30
RUN_BYTES = 4 << 20  # Messages outside any chunk are read in runs of this size.

# What reading damaged bytes can raise.
DAMAGE = (
    struct.error,
    ValueError,
    LookupError,
    OverflowError,
    EOFError,
    OSError,
    RuntimeError,
    zstd.ZstdError,
)

_DECOMPRESSORS: dict[str, Any] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}


@dataclass(frozen=True, slots=True)
class Channel:
    topic: str
    type: str  # As in ROS 2: sensor_msgs/msg/Image.
    serialization: str  # cdr or ros1.


Payload = bytes | memoryview
Message = tuple[int, Channel, Payload]  # First the time of arrival, in nanoseconds.


class Storage(ABC):
    """One file. Opening it finds the channels, counts their messages and locates the chunks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.channels: dict[int, Channel] = {}
        self.counts: Counter[int] = Counter()
        self.unfinished = False  # The recorder did not close it, or its end is lost.
        self.lost_bytes = 0
        self._chunks = array("q")  # Start time, position, length and channel mask of each: 32 bytes a chunk.

    def add_chunk(self, start: int, position: int, length: int, counts: Mapping[int, int]) -> None:
        self.counts.update(counts)
        if counts:
            self._chunks.extend((start, position, length, _mask(counts)))

    def forget_chunks(self) -> None:
        self.counts.clear()
        del self._chunks[:]

    @property
    def start(self) -> int:
        return min(self._chunks[::4], default=0)

    def read(self, position: int, length: int) -> memoryview:
        if length > MAX_CHUNK_BYTES:
            raise ValueError("chunk too large")
        with self.path.open("rb", buffering=0) as file:
            file.seek(position)
            return memoryview(file.read(max(0, min(length, self.size - position))))

    def find(self, pattern: bytes, position: int) -> Iterator[int]:
        """Where a short regular expression matches, from `position` on."""
        expression = re.compile(b"(?=%s)" % pattern, re.DOTALL)
        for start in range(position, self.size, RUN_BYTES):
            matches = expression.finditer(self.read(start, RUN_BYTES + 64))
            yield from (start + match.start() for match in matches if match.start() < RUN_BYTES)

    @abstractmethod
    def read_chunk(self, position: int, length: int, wanted: Collection[int]) -> Iterator[Message]:
        """The chunk's messages on these channels, in order of time, as far as they can be read."""

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        wanted = {key for key, channel in self.channels.items() if channel.topic in topics}
        chunks = np.frombuffer(self._chunks, np.int64).reshape(-1, 4)
        order = np.argsort(chunks[:, 0], kind="stable")
        rows = (chunks[index].tolist() for index in order[chunks[order, 3] & _mask(wanted) != 0])
        return merge((start, partial(self.read_chunk, at, length, wanted)) for start, at, length, _ in rows)


def _mask(keys: Iterable[int]) -> int:
    return sum({1 << key % 63 for key in keys})


def merge(parts: Iterable[tuple[int, Callable[[], Iterator[Message]]]]) -> Iterator[Message]:
    """Merge sorted parts, given in order of their start times. A part is opened only when its time comes."""
    heap: list[tuple[int, int, Message, Iterator[Message]]] = []

    def advance(rank: int, part: Iterator[Message]) -> None:
        if (message := next(part, None)) is not None:
            heapq.heappush(heap, (message[0], rank, message, part))

    def drain(until: float) -> Iterator[Message]:
        while heap and heap[0][0] <= until:
            _, rank, message, part = heapq.heappop(heap)
            yield message
            advance(rank, part)

    for rank, (start, open_part) in enumerate(parts):
        yield from drain(start)
        advance(rank, open_part())
    yield from drain(float("inf"))


def until_damage(items: Iterable[Any]) -> list[Any]:
    """The items before the first error. What is lost shows when the counts are compared."""
    sound = []
    try:
        for item in items:
            sound.append(item)
    except DAMAGE:
        pass
    return sound


def in_time_order(messages: Iterable[Message]) -> Iterator[Message]:
    return iter(sorted(until_damage(messages), key=itemgetter(0)))


def decompress(data: Payload, codec: str) -> memoryview:
    """As much as the data holds, even if it is cut short, up to the size limit."""
    if codec in ("", "none"):
        return memoryview(data)
    decompressor = _DECOMPRESSORS[codec]()
    parts = [decompressor.decompress(data, RUN_BYTES)]
    while parts[-1] and not decompressor.eof:
        if len(parts) * RUN_BYTES > MAX_CHUNK_BYTES:
            raise ValueError("chunk too large")
        parts.append(decompressor.decompress(b"", RUN_BYTES))
    return memoryview(b"".join(parts))


def ros2_type(name: str) -> str:
    package, _, kind = name.replace("/msg/", "/").partition("/")
    return f"{package}/msg/{kind}" if kind else name
