"""The older places of a large map, as faiss codes."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from vpr.database.codec import Codec

_REPACK_BELOW = 1 / 32  # Under this share of the places, indexing just them beats searching them all.


class CompressedIndex:
    """Never changed once made, so that its successor can be built while it is searched."""

    def __init__(self, codec: "Codec", keys: np.ndarray, codes: np.ndarray) -> None:
        """`keys` ascend; `codes` is places x tiles x bytes."""
        self.codec, self.keys, self.codes = codec, keys, codes
        self._index = codec.index(codes)

    def __len__(self) -> int:
        return len(self.keys)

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
        if count < _REPACK_BELOW * len(self):
            subset = CompressedIndex(self.codec, self.keys[allowed], self.codes[allowed])
            return subset.shortlist(query, size, hidden[:0], None)
        projected = self.codec.project(query)
        wanted = 2 * size * len(self) // count
        while True:
            wanted = min(wanted, len(self) * tiles)
            scores, rows = (column[0] for column in self._index.search(projected[None], wanted))
            slots = rows[np.lexsort((rows, -scores))] // tiles
            slots = slots[(slots >= 0) & allowed[slots]]
            firsts = np.sort(np.unique(slots, return_index=True)[1])
            if len(firsts) >= size or wanted == len(self) * tiles:
                return self.keys[slots[firsts[:size]]]
            wanted *= 4
