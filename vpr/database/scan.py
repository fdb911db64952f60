"""The vectors that are held in memory, and the scan that shortlists them."""

import numpy as np

from vpr.database.vectors import SCALE_BYTES, bit_words, fewest_disagreements, pack, rotated
from vpr.features.jit import kernel

_EXACT_BELOW_DIMENSIONS = 2048  # The signs of fewer components say too little about a weak match.
_FIRST_PASS_WORDS = 128  # Of a longer vector, every place is judged on this many 64-bit words of signs ...
_FIRST_PASS_KEEPS = 8  # ... and this many shortlists of them on all its signs.


class ScanIndex:
    """Places in slots `0..len`, in no order. No result depends on the order."""

    def __init__(self, shape: tuple[int, int], room: int) -> None:
        """`shape` is that of one place's packed rows. Memory is taken only as the room fills."""
        self._slots: dict[int, int] = {}
        dimension = shape[1] - SCALE_BYTES
        words = -(-dimension // 64) if dimension >= _EXACT_BELOW_DIMENSIONS else 0
        passes = sorted({min(words, _FIRST_PASS_WORDS), words} - {0})
        signs = [np.empty((room, shape[0], length), np.uint64) for length in passes]
        self._columns: list[np.ndarray] = [
            np.empty(room, np.int64),
            np.empty((room, *shape), np.int8),
            *signs,
        ]

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: int) -> bool:
        return key in self._slots

    @property
    def keys(self) -> np.ndarray:
        return self._columns[0][: len(self)]

    @property
    def packed(self) -> np.ndarray:
        return self._columns[1]

    @property
    def _signs(self) -> list[np.ndarray]:
        return self._columns[2:]

    def rows(self, key: int) -> np.ndarray:
        return self.packed[self._slots[key]]

    def extend(self, keys: list[int], packed: np.ndarray) -> None:
        bits = bit_words(rotated(packed) > 0) if self._signs else packed
        self._append([np.array(keys), packed, *(bits[..., : signs.shape[2]] for signs in self._signs)])

    def extend_from(self, other: "ScanIndex", slots: np.ndarray) -> None:
        for part in np.array_split(slots, len(slots) // 256 + 1):
            self._append([column[part] for column in other._columns])

    def _append(self, values: list[np.ndarray]) -> None:
        start, end = len(self), len(self) + len(values[0])
        if end > len(self.packed):
            self._columns = [_with_room(column[:start], 2 * end) for column in self._columns]
        for column, value in zip(self._columns, values, strict=True):
            column[start:end] = value
        self._slots.update(zip(values[0].tolist(), range(start, end), strict=True))

    def remove(self, key: int) -> None:
        slot, last = self._slots.pop(key), len(self._slots)
        if slot != last:
            for column in self._columns:
                column[slot] = column[last]
            self._slots[int(self.keys[slot])] = slot

    def shortlist(
        self, query: np.ndarray, size: int, hidden: np.ndarray, among: np.ndarray | None
    ) -> np.ndarray:
        """The allowed slots that deserve an exact score: at least the `size` whose signs agree best."""
        allowed = np.ones(len(self), bool) if among is None else np.isin(self.keys, among)
        allowed[[slot for slot in map(self._slots.get, hidden.tolist()) if slot is not None]] = False
        slots = np.flatnonzero(allowed)
        if len(slots) <= 4 * size or not self._signs:
            return slots
        turned = rotated(pack(query[None]))[0]
        magnitudes = np.abs(turned)
        # A small component's sign is mostly noise, and would count as much as a large one's.
        bits, heeded = bit_words(turned > 0), bit_words(magnitudes > int(0.75 * magnitudes.mean()))
        for signs in self._signs:
            keep, words = size * (1 if signs is self._signs[-1] else _FIRST_PASS_KEEPS), signs.shape[2]
            if len(slots) > keep:
                distances = fewest_disagreements(bits[:words], heeded[:words], signs, slots)
                slots = _nearest(slots, distances, keep)
        return slots


def warm_up() -> None:
    """Load the kernels that a search first needs when there are some hundreds of places."""
    vectors = np.eye(8, _EXACT_BELOW_DIMENSIONS, dtype=np.float32)
    scan = ScanIndex((1, vectors.shape[1] + SCALE_BYTES), len(vectors))
    scan.extend(list(range(len(vectors))), pack(vectors)[:, None])
    scan.shortlist(vectors[0], 1, scan.keys[:0], None)


@kernel
def _nearest(slots: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """The `count` nearest and all that tie with them, so that their order does not matter."""
    histogram = np.zeros(distances.max() + 1, np.int32)
    for distance in distances:
        histogram[distance] += 1
    limit, within = 0, histogram[0]
    while within < count:
        limit += 1
        within += histogram[limit]
    nearest, found = np.empty(within + 1, slots.dtype), 0
    for position in range(len(slots)):
        nearest[found] = slots[position]
        found += distances[position] <= limit
    return nearest[:within]


def _with_room(column: np.ndarray, room: int) -> np.ndarray:
    larger = np.empty((room, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
