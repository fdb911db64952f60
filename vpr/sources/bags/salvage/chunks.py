"""What the three containers share: a file is chunks of messages, which are merged by time of arrival."""

import re
from abc import abstractmethod
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from vpr.sources.bags.storage import DAMAGE, MAX_CHUNK_BYTES, NEVER, RUN_BYTES, Message, Storage, merge

_BLOCK_BYTES = 1 << 14


class ChunkedStorage(Storage):
    """Opening it finds the channels, counts their messages and locates the chunks."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = path.stat().st_size
        self._block = 0, memoryview(b"")  # The last small read, and its position.
        self._chunks = array("q")  # Start time, position, length and channel mask of each: 32 bytes a chunk.

    def add_chunk(self, start: int, position: int, length: int, counts: Mapping[int, int]) -> None:
        self.counts.update(counts)
        if counts:
            # All at once, or a number that overflows would leave a part of a row.
            self._chunks += array("q", (start, position, length, _mask(counts)))
            self.start = min(self.start, start)

    def forget_chunks(self) -> None:
        self.counts.clear()
        del self._chunks[:]
        self.start = NEVER

    def read(self, position: int, length: int) -> memoryview:
        if length > MAX_CHUNK_BYTES:
            raise ValueError("chunk too large")
        start, block = self._block
        if not start <= position <= start + len(block) - length:
            with self.path.open("rb", buffering=0) as file:
                file.seek(start := position)
                block = memoryview(file.read(max(0, min(max(length, _BLOCK_BYTES), self.size - position))))
            if length <= _BLOCK_BYTES:
                self._block = start, block
        return block[position - start :][: max(0, length)]

    def find(self, pattern: bytes, position: int) -> Iterator[int]:
        """Where a short regular expression matches, from `position` on."""
        expression = re.compile(b"(?=%s)" % pattern, re.DOTALL)
        step = _BLOCK_BYTES  # It grows, so that a near match costs little and a far one few reads.
        while position < self.size:
            matches = expression.finditer(self.read(position, step + 64))
            yield from (position + match.start() for match in matches if match.start() < step)
            position, step = position + step, min(2 * step, RUN_BYTES)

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
