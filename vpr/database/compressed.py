"""The older places of a large map, as faiss codes."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from vpr.database.codec import Codec

_FIRST_PASS_KEEPS = 10  # Shortlists.
_SCAN_SPEEDUP = 32  # Of faiss's scan over scoring whole codes, which is therefore better for a small share.


class CompressedIndex:
    """Never changed once made, so that its successor can be built while it is searched."""

    def __init__(self, codec: "Codec", keys: np.ndarray, codes: np.ndarray) -> None:
        """`keys` ascend. `codes` is places x tiles x bytes, and may have spare rows for a successor's."""
        self.codec, self.keys, self.codes, self._room = codec, keys, codes[: len(keys)], codes
        self._index = codec.index(self.codes.reshape(-1, codes.shape[2]))

    def __len__(self) -> int:
        return len(self.keys)

    def successor(self, dropped: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> "CompressedIndex":
        kept = np.flatnonzero(self.without(dropped))
        joined, count = self._room, len(kept) + len(keys)
        if len(kept) < len(self) or count > len(joined):
            joined = np.empty((2 * count, *codes.shape[1:]), np.uint8)  # Rows take memory once written.
            self.codes.take(kept, axis=0, out=joined[: len(kept)], mode="clip")  # Makes no second copy.
        joined[len(kept) : count] = codes
        return CompressedIndex(self.codec, np.concatenate([self.keys[kept], keys]), joined)

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        slots = np.minimum(self.keys.searchsorted(keys), len(self) - 1)
        return slots[self.keys[slots] == keys]

    def without(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the places, false for `keys`."""
        mask = np.ones(len(self), bool)
        mask[self._slots(keys)] = False
        return mask

    def shortlist(
        self, query: np.ndarray, size: int, hidden: np.ndarray, among: np.ndarray | None
    ) -> np.ndarray:
        """The keys of the `size` allowed places whose codes score best."""
        allowed = self.without(hidden)
        if among is not None:
            allowed &= ~self.without(among)
        count, tiles = int(np.count_nonzero(allowed)), self.codes.shape[1]
        if count <= size:
            return self.keys[allowed]
        projected = self.codec.project(query)
        wanted = _FIRST_PASS_KEEPS * size // tiles + size
        if count * tiles <= max(wanted, len(self) * tiles // _SCAN_SPEEDUP):
            slots = np.flatnonzero(allowed)
        else:
            slots = self._first_pass(projected, allowed, min(wanted, count), len(self) / count)
        codes = self.codes.take(slots, axis=0)
        scores = self.codec.score(projected, codes.reshape(-1, codes.shape[2])).reshape(-1, tiles).max(axis=1)
        return self.keys[slots[np.lexsort((slots, -scores))[:size]]]

    def _first_pass(
        self, projected: np.ndarray, allowed: np.ndarray, wanted: int, dilution: float
    ) -> np.ndarray:
        """`wanted` allowed slots, the same ones however many others are masked."""
        tiles = self.codes.shape[1]
        rows, total = int(1.25 * wanted * dilution), len(self) * tiles
        while True:
            slots = self.codec.first_search(self._index, projected, min(rows, total)) // tiles
            slots = slots[allowed[slots]]
            if tiles > 1:
                slots = slots[np.sort(np.unique(slots, return_index=True)[1])]
            if len(slots) >= wanted or rows >= total:
                return slots[:wanted]
            rows *= 3
