"""The vectors that are held in memory, and the scan that shortlists them."""

import numpy as np

from vpr.database.vectors import bit_words, fewest_disagreements, signs

_EXACT_BELOW_DIMENSIONS = 2048  # The signs of fewer components say too little about a weak match.


class ScanIndex:
    """Places in slots `0..len`, in no order. No result depends on the order."""

    def __init__(self, shape: tuple[int, ...], room: int) -> None:
        """`shape` is that of one place's packed rows. Memory is taken only as the room fills."""
        self._slots: dict[int, int] = {}
        self._keys = np.empty(room, np.int64)
        self.packed = np.empty((room, *shape), np.int8)
        self._signs = np.empty((room, *signs(np.zeros(shape, np.int8)).shape), np.uint64)

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: int) -> bool:
        return key in self._slots

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: len(self)]

    def rows(self, key: int) -> np.ndarray:
        return self.packed[self._slots[key]]

    def extend(self, keys: list[int], packed: np.ndarray) -> None:
        self._append(keys, packed, signs(packed))

    def extend_from(self, other: "ScanIndex", slots: np.ndarray) -> None:
        for part in np.array_split(slots, len(slots) // 256 + 1):
            self._append(other._keys[part].tolist(), other.packed[part], other._signs[part])

    def _append(self, keys: list[int], packed: np.ndarray, bits: np.ndarray) -> None:
        start, end = len(self), len(self) + len(keys)
        if end > len(self._keys):
            self._keys, self.packed, self._signs = (
                _with_room(column[:start], 2 * end) for column in (self._keys, self.packed, self._signs)
            )
        self._keys[start:end], self.packed[start:end], self._signs[start:end] = keys, packed, bits
        self._slots.update(zip(keys, range(start, end), strict=True))

    def remove(self, key: int) -> None:
        slot, last = self._slots.pop(key), len(self._slots)
        if slot != last:
            for column in (self._keys, self.packed, self._signs):
                column[slot] = column[last]
            self._slots[int(self._keys[slot])] = slot

    def shortlist(self, query: np.ndarray, size: int, slots: np.ndarray) -> np.ndarray:
        """Those of `slots` that deserve an exact score: at least the `size` whose signs agree best."""
        if len(slots) <= 2 * size or len(query) < _EXACT_BELOW_DIMENSIONS:
            return slots
        magnitudes = np.abs(query)
        # A small component's sign is mostly noise, and would count as much as a large one's.
        heeded = bit_words(magnitudes >= 0.75 * magnitudes.mean())
        distances = fewest_disagreements(bit_words(query > 0), heeded, self._signs, slots)
        return slots[distances <= np.bincount(distances).cumsum().searchsorted(size)]


def _with_room(column: np.ndarray, room: int) -> np.ndarray:
    larger = np.empty((room, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
