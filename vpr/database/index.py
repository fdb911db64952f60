"""Searching the places' vectors."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from vpr.config.database import DatabaseSettings
from vpr.database.scan import ScanIndex
from vpr.database.store import Store
from vpr.database.vectors import SCALE_BYTES, best_products, unpack

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder


def _as_keys(keys: Collection[int]) -> np.ndarray:
    return keys.astype(np.int64, copy=False) if isinstance(keys, np.ndarray) else np.fromiter(keys, np.int64)


class VectorIndex:
    def __init__(self, settings: DatabaseSettings, encoder: "Encoder", store: Store, tiles: int) -> None:
        self._encoder, self._store = encoder, store
        self.shape = (tiles, encoder.dimension + SCALE_BYTES)
        self._scan = ScanIndex(self.shape, min(settings.capacity + 1, 2 * settings.compress_above // tiles))
        cursor = store.reader.execute("SELECT key, data FROM vectors")
        while rows := cursor.fetchmany(64):
            self._scan.extend([row[0] for row in rows], self._stack([row[1] for row in rows]))

    def _stack(self, blobs: Sequence[bytes]) -> np.ndarray:
        return np.frombuffer(bytearray().join(blobs), np.int8).reshape(-1, *self.shape)

    def add(self, key: int, packed: np.ndarray) -> None:
        self._scan.extend([key], packed[None])
        self._store.write("INSERT INTO vectors VALUES (?, ?)", (key, packed.tobytes()), ("vectors", key))

    def remove(self, key: int) -> None:
        self._scan.remove(key)

    def packed(self, keys: Sequence[int]) -> np.ndarray:
        return self._stack([self._scan.rows(key).data for key in keys])

    def score(self, query: np.ndarray, packed: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self._encoder.is_dot_product or not len(slots):
            return best_products(query, packed, slots)
        scores = self._encoder.score(query[None], unpack(packed[slots]).reshape(-1, len(query)))
        return scores.reshape(len(slots), -1).max(axis=1).astype(np.float32)

    def search(
        self, query: np.ndarray, count: int, hidden: Collection[int], among: Collection[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        keys = self._scan.keys
        allowed = ~np.isin(keys, _as_keys(hidden))
        if among is not None:
            allowed &= np.isin(keys, _as_keys(among))
        slots = self._scan.shortlist(query, max(256, 8 * count), np.flatnonzero(allowed))
        keys, scores = keys[slots], self.score(query, self._scan.packed, slots)
        best = np.lexsort((keys, -scores))[:count]
        return keys[best], scores[best]
