"""The newest places, and the scan that shortlists them."""

import numpy as np

from vpr.database.signs import Probe, SignColumns, disagreements, signs_of
from vpr.database.vectors import SCALE_BYTES, pack, rows_of

_FEWEST_SIGNS = 2048  # The signs of fewer components say too little about a weak match.
# The first pass keeps this many shortlists, or one place in this many, to be judged on all their signs.
_FIRST_PASS_KEEPS, _FIRST_PASS_THINS = 8, 100
_WORTHWHILE = 2  # A pass must cut the places by this factor to pay for itself.
_COLUMN_SPEEDUP = 8  # Over rows, which are therefore better for a small share of the places.


def has_signs(shape: tuple[int, int]) -> bool:
    """`shape` is that of one place's packed rows."""
    return shape[1] - SCALE_BYTES >= _FEWEST_SIGNS


class ScanIndex:
    """Places in slots `0..len`, in no order. No result depends on the order.

    `rows` holds their signs or, if they are too short for that, the packed vectors themselves.
    """

    def __init__(self, shape: tuple[int, int], room: int) -> None:
        """Memory is taken only as the room fills."""
        self._slots: dict[int, int] = {}
        self._tiles, self._keys = shape[0], np.empty(room, np.int64)
        self._words = -(-(shape[1] - SCALE_BYTES) // 64) * has_signs(shape)
        self._columns = SignColumns(room * self._tiles, self._words)
        self.rows: np.ndarray = (
            np.empty((room, self._tiles, self._words), np.int64)
            if self._words
            else np.empty((room, *shape), np.int8)
        )

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: int) -> bool:
        return key in self._slots

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: len(self)]

    def extend(self, keys: list[int], packed: np.ndarray) -> None:
        self._append(keys, signs_of(packed) if self._words else packed)

    def extend_from(self, other: "ScanIndex", slots: np.ndarray) -> None:
        self._append(other.keys[slots].tolist(), other.rows[slots])

    def _append(self, keys: list[int], rows: np.ndarray) -> None:
        start, end = len(self), len(self) + len(keys)
        if end > len(self.rows):
            self._keys, self.rows = _with_room(self.keys, 2 * end), _with_room(self.rows[:start], 2 * end)
            self._columns = SignColumns(2 * end * self._tiles, self._words)
        self._write(start, keys, rows)

    def _write(self, start: int, keys: list[int], rows: np.ndarray) -> None:
        end = start + len(keys)
        self._keys[start:end], self.rows[start:end] = keys, rows
        self._slots.update(zip(keys, range(start, end), strict=True))
        self._columns.outdate(start * self._tiles, end * self._tiles)

    def remove(self, key: int) -> None:
        slot, last = self._slots.pop(key), len(self._slots)
        if slot != last:
            self._write(slot, [int(self._keys[last])], self.rows[last])

    def shortlist(
        self, query: np.ndarray, size: int, hidden: np.ndarray, among: np.ndarray | None
    ) -> np.ndarray:
        """The allowed slots that deserve an exact score: at least the `size` whose signs agree best."""
        allowed = np.full(len(self), among is None)
        if among is not None:
            allowed[self._slots_of(among)] = True
        allowed[self._slots_of(hidden)] = False
        slots = np.flatnonzero(allowed)
        if len(slots) <= _WORTHWHILE * size or not self._words:
            return slots
        probe, keep = Probe.of(query), max(_FIRST_PASS_KEEPS * size, len(slots) // _FIRST_PASS_THINS)
        if len(slots) > max(_WORTHWHILE * keep, len(self) / _COLUMN_SPEEDUP):
            counts = self._columns.disagreements(probe, self.rows[: len(self)].reshape(-1, self._words))
            slots = _nearest(slots, self._least(counts)[slots], keep)
        counts = disagreements(probe.signs, probe.heeded, *rows_of(self.rows, slots))
        return _nearest(slots, self._least(counts), size)

    def _slots_of(self, keys: np.ndarray) -> list[int]:
        return [slot for slot in map(self._slots.get, keys.tolist()) if slot is not None]

    def _least(self, counts: np.ndarray) -> np.ndarray:
        """Of each place's tiles."""
        return counts if self._tiles == 1 else counts.reshape(-1, self._tiles).min(axis=1)


def warm_up() -> None:
    """Load the kernels that a search first needs when there are some hundreds of places."""
    vectors = np.eye(64, _FEWEST_SIGNS, dtype=np.float32)
    scan = ScanIndex((1, vectors.shape[1] + SCALE_BYTES), len(vectors))
    scan.extend(list(range(len(vectors))), pack(vectors)[:, None])
    scan.shortlist(vectors[0], 1, scan.keys[:0], None)


def _nearest(slots: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """The `count` nearest and all that tie with them, so that their order does not matter."""
    return slots[distances <= np.bincount(distances).cumsum().searchsorted(count)]


def _with_room(column: np.ndarray, room: int) -> np.ndarray:
    larger = np.empty((room, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
