"""One file of a bag, whoever reads it: its channels, and its messages by time of arrival."""

import bz2
import heapq
import struct
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

NEVER = (1 << 63) - 1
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
    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.counts: Counter[int] = Counter()
        self.start = NEVER  # When its first message arrived.
        self.unfinished = False  # The recorder did not close it, or its end is lost.
        self.lost_bytes = 0

    @abstractmethod
    def messages(self, topics: Collection[str]) -> Iterator[Message]: ...

    def close(self) -> None:  # noqa: B027
        """Let go of the file, if it is held open."""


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


def decompress(data: Payload, codec: str, limit: int = MAX_CHUNK_BYTES) -> memoryview:
    """As much as the data holds, even if it is cut short, up to the size limit."""
    if codec in ("", "none"):
        return memoryview(data)
    decompressor = _DECOMPRESSORS[codec]()
    parts = [decompressor.decompress(data, RUN_BYTES)]
    while parts[-1] and not decompressor.eof:
        if len(parts) * RUN_BYTES > limit:
            raise ValueError("chunk too large")
        parts.append(decompressor.decompress(b"", RUN_BYTES))
    return memoryview(b"".join(parts))


def ros2_type(name: str) -> str:
    package, _, kind = name.replace("/msg/", "/").partition("/")
    return f"{package}/msg/{kind}" if kind else name
