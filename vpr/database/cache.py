"""The vectors that were last added or read, which a search would otherwise fetch from the file."""

from collections import OrderedDict

import numpy as np


class VectorCache:
    def __init__(self, shape: tuple[int, int], room: int) -> None:
        """`shape` is that of one place's packed rows. Memory is taken only as the room fills."""
        self.packed = np.empty((room, *shape), np.int8)
        self._slots: OrderedDict[int, int] = OrderedDict()  # The longest unused first.
        self._free: list[int] = []

    def slots(self, keys: list[int]) -> np.ndarray:
        """Of `packed`, until the next `put`; -1 for a key that is not held."""
        for key in filter(self._slots.__contains__, keys):
            self._slots.move_to_end(key)
        return np.array([self._slots.get(key, -1) for key in keys], np.int64)

    def put(self, keys: list[int], packed: np.ndarray) -> None:
        for key, rows in zip(keys, packed, strict=True):
            self.remove(key)
            if self._free:
                slot = self._free.pop()
            elif (slot := len(self._slots)) == len(self.packed):
                slot = self._slots.popitem(last=False)[1]
            self._slots[key], self.packed[slot] = slot, rows

    def remove(self, key: int) -> None:
        if key in self._slots:
            self._free.append(self._slots.pop(key))
