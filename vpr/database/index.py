"""Searching the places' vectors: a shortlist by short codes, then exact scores."""

import atexit
import json
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from vpr.config.database import MAX_PLACES, UNSAVED_CAPACITY, DatabaseSettings
from vpr.database.cache import VectorCache
from vpr.database.compressed import CompressedIndex
from vpr.database.scan import ScanIndex, has_signs
from vpr.database.schema import CODES, VECTORS
from vpr.database.store import Store
from vpr.database.vectors import SCALE_BYTES, best_products, unpack

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_SPARE = 32  # Places beyond those asked for that get an exact score.
_CODED = 384  # The fewest that do after a search by codes, which say less than signs.
_SCANNED_ROWS, _SCANNED_SHORT_ROWS = 100_000, 20_000
_CHUNK_ROWS = 512
_SAMPLE_ROWS = 32_768
_BATCH_ROWS = 4096
# One statement for a whole batch, so that saving it does not compete for the GIL row by row.
_INSERT_CODES = """
INSERT INTO codes SELECT value, substr(?2, batch.key * ?3 + 1, ?3) FROM json_each(?1) AS batch
WHERE EXISTS (SELECT 1 FROM places WHERE places.key = value)
"""
_SEAL_CODES = """
INSERT INTO codes_checksums SELECT CAST(batch.key AS INTEGER), value FROM json_each(?) AS batch
WHERE EXISTS (SELECT 1 FROM codes WHERE codes.key = CAST(batch.key AS INTEGER))
"""


def _as_keys(keys: Collection[int]) -> np.ndarray:
    return keys.astype(np.int64, copy=False) if isinstance(keys, np.ndarray) else np.fromiter(keys, np.int64)


class VectorIndex:
    """The newest places are scanned. When they are too many, a thread turns them into compressed codes.

    Hold the store's lock for every method but `keep_up`, `settle` and `stop`.
    """

    def __init__(self, settings: DatabaseSettings, encoder: "Encoder", store: Store, tiles: int) -> None:
        self._settings, self._encoder, self._store, self._tiles = settings, encoder, store, tiles
        self._capacity = settings.rolling_capacity(saved=bool(store.path)) or MAX_PLACES
        self.shape = (tiles, encoder.dimension + SCALE_BYTES)
        self.compressed: CompressedIndex | None = None
        # Keys that `compressed`, or its successor in the making, still holds.
        self._removed: set[int] = set()
        self._compressor: threading.Thread | None = None
        self._stopping = False
        self._overflow = 0  # How many places may be scanned before the compressor has finished.
        self._cache = VectorCache(self.shape, min(self._capacity, UNSAVED_CAPACITY // tiles) + 1)
        self._load_codes()
        self._scan = self._empty_scan()
        newest = int(self.compressed.keys[-1]) if self.compressed else -1
        saved = store.rows(VECTORS, "key > ?", newest)
        while rows := list(islice(saved, 64)):
            self._extend([row[0] for row in rows], self._stack([row[1] for row in rows]))

    def _load_codes(self) -> None:
        keys, codes = [], bytearray()
        for key, code in self._store.rows(CODES):
            keys.append(key)
            codes += code
        if keys:
            from vpr.database.codec import Codec

            table = np.frombuffer(codes, np.uint8).reshape(len(keys), self._tiles, -1)
            self.compressed = CompressedIndex(
                Codec.from_bytes(self._store.meta("codec")), np.array(keys), table
            )

    def _empty_scan(self) -> ScanIndex:
        return ScanIndex(self.shape, min(self._capacity, 2 * self._batch()) + 1)

    def _batch(self) -> int:
        """How many places may gather in the scan. Each batch repacks all the codes, so it grows with them."""
        usual = _SCANNED_ROWS if has_signs(self.shape) else _SCANNED_SHORT_ROWS
        rows = self._settings.compress_above or usual
        if self.compressed:
            rows = min(rows, max(_BATCH_ROWS, len(self.compressed) * self._tiles // 128))
        return -(-rows // self._tiles)

    def _stack(self, blobs: Sequence[bytes]) -> np.ndarray:
        return np.frombuffer(bytearray().join(blobs), np.int8).reshape(-1, *self.shape)

    def _extend(self, keys: list[int], packed: np.ndarray) -> None:
        self._scan.extend(keys, packed)
        self._cache.put(keys, packed)

    def add(self, key: int, packed: np.ndarray) -> None:
        self._extend([key], packed[None])
        if self._store.path or self._capacity >= len(self._cache.packed):  # Else never read.
            self._store.put(VECTORS, (key, packed.tobytes()))

    def remove(self, key: int) -> None:
        self._cache.remove(key)
        if self._compressor or key not in self._scan:
            self._removed.add(key)
        if key in self._scan:
            self._scan.remove(key)

    def _read(self, keys: list[int]) -> np.ndarray:
        """Those that another process has just evicted are zero."""
        saved, gone = dict(self._store.rows_at(VECTORS, keys)), bytes(self._tiles * self.shape[1])
        return self._stack([saved.get(key, gone) for key in keys])

    def packed(self, keys: list[int]) -> np.ndarray:
        """The packed rows of each key."""
        slots = self._cache.slots(keys)
        packed = self._cache.packed.take(slots.clip(0), axis=0)
        if len(missing := np.flatnonzero(slots < 0)):
            packed[missing] = self._read([keys[index] for index in missing])
        return packed

    def similarities(self, query: np.ndarray, keys: np.ndarray) -> np.ndarray:
        slots = self._cache.slots(keys.tolist())
        held, scores = slots >= 0, np.empty(len(keys), np.float32)
        scores[held] = self._score(query, self._cache.packed, slots[held])
        if missing := keys[~held].tolist():
            packed = self._read(missing)
            scores[~held] = self._score(query, packed, np.arange(len(packed)))
            self._cache.put(missing, packed)
        return scores

    def _score(self, query: np.ndarray, packed: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self._encoder.is_dot_product or not len(slots):
            return best_products(query, packed, slots)
        scores = [
            self._encoder.score(query[None], unpack(packed[part]).reshape(-1, len(query))).reshape(
                len(part), -1
            )
            for part in np.array_split(slots, -(-len(slots) * self._tiles // _CHUNK_ROWS))
            if len(part)
        ]
        return np.concatenate(scores).max(axis=1).astype(np.float32)

    def search(
        self, query: np.ndarray, count: int, hidden: Collection[int], among: Collection[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        masked, chosen = _as_keys(hidden), None if among is None else _as_keys(among)
        # Signs and codes estimate a dot product, which is only a guide to any other score.
        size = (count + _SPARE) * (1 if self._encoder.is_dot_product else 8)
        slots = self._scan.shortlist(query, size, masked, chosen)
        keys = self._scan.keys[slots]
        if has_signs(self.shape):
            scores = self.similarities(query, keys)
        else:
            scores = self._score(query, self._scan.rows, slots)
        if self.compressed:
            masked = np.concatenate([masked, _as_keys(self._removed)])
            older = self.compressed.shortlist(query, max(_CODED, 4 * size), masked, chosen)
            keys, scores = np.append(keys, older), np.append(scores, self.similarities(query, older))
        best = np.lexsort((keys, -scores))[:count]
        return keys[best], scores[best]

    def keep_up(self) -> None:
        """Start compressing when it is due. Only a caller far faster than any camera has to wait for it."""
        with self._store.lock:
            batch = self._batch()
            if max(len(self._scan), len(self._removed)) > batch and not self._compressor:
                self._overflow = len(self._scan) + max(min(batch, _BATCH_ROWS) // 2, batch // 8)
                self._compressor = threading.Thread(target=self._compress, name="vpr-index", daemon=True)
                self._compressor.start()
            must_wait = len(self._scan) >= self._overflow
        if must_wait:
            self.settle()

    def settle(self) -> None:
        if compressor := self._compressor:
            compressor.join()

    def stop(self) -> None:
        self._stopping = True
        self.settle()

    def _compress(self) -> None:
        atexit.register(self.stop)
        try:
            with suppress(CancelledError):
                self._replace_compressed()
        finally:
            atexit.unregister(self.stop)
            self._compressor = None

    def _chunks(self, keys: np.ndarray) -> Iterator[np.ndarray]:
        step = -(-_CHUNK_ROWS // self._tiles)
        for start in range(0, len(keys), step):
            if self._stopping:
                raise CancelledError
            with self._store.lock:
                packed = self.packed(keys[start : start + step].tolist())
            yield packed.reshape(-1, self.shape[1])

    def _replace_compressed(self) -> None:
        from vpr.database.codec import Codec

        with self._store.lock:
            old, fresh, dropped = self.compressed, np.sort(self._scan.keys), self._removed.copy()
        sample = fresh[:: len(fresh) * self._tiles // _SAMPLE_ROWS + 1]
        if not old and not len(sample):
            return
        codec = old.codec if old else Codec.fit(lambda: self._chunks(sample), self._encoder.dimension)
        codes = codec.encode(self._chunks(fresh)).reshape(len(fresh), self._tiles, codec.code_bytes)
        compressed = (
            old.successor(_as_keys(dropped), fresh, codes) if old else CompressedIndex(codec, fresh, codes)
        )
        if not old:  # The first search would otherwise wait for this kernel to compile.
            codec.score(np.zeros_like(codec.spreads), codes[0])
        batch = json.dumps(fresh.tolist()), codes.tobytes(), self._tiles * codec.code_bytes
        pairs = zip(fresh.tolist(), codes, strict=True)
        checksums = json.dumps({key: CODES.checksum(key, code.tobytes()) for key, code in pairs})
        with self._store.lock:
            self.compressed = compressed
            self._removed -= dropped
            scan, self._scan = self._scan, self._empty_scan()
            self._scan.extend_from(scan, np.flatnonzero(~np.isin(scan.keys, fresh)))
            if self._store.path:
                self._store.write(_INSERT_CODES, batch)
                self._store.write(_SEAL_CODES, (checksums,))
                if not old:
                    self._store.set_meta("codec", codec.to_bytes())
