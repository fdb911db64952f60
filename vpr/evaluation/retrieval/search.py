"""Exact search, block by block. A query's results depend on its own vector and the database, nothing else."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from vpr.evaluation.retrieval.store import BLOCK_BYTES, Descriptors
from vpr.evaluation.workers.describer import PortableEncoder, code_digest
from vpr.evaluation.workers.pool import Pool

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

Best = tuple[np.ndarray, np.ndarray]  # Scores and matches, a row for each query, in no order.


@dataclass(frozen=True)
class Ranking:
    """One query's results, best first."""

    matches: np.ndarray
    scores: np.ndarray  # What decided the order.
    similarities: np.ndarray  # Of the global descriptors.

    def __getitem__(self, chosen: slice | np.ndarray) -> "Ranking":
        return Ranking(self.matches[chosen], self.scores[chosen], self.similarities[chosen])


class Similarity:
    """The cosine after subtracting `mean`, or the encoder's own score where that is no dot product."""

    def __init__(self, mean: np.ndarray | None = None, encoder: "Encoder | None" = None) -> None:
        self._mean = mean
        self._own = PortableEncoder(encoder) if encoder and not encoder.is_dot_product else None
        self.identity = (encoder and encoder.fingerprint, mean is not None and _digest(mean))

    def prepare(self, vectors: np.ndarray) -> np.ndarray:
        if self._own:
            return vectors
        if self._mean is not None:
            vectors = np.subtract(
                vectors, self._mean, np.zeros_like(vectors), where=_present(vectors)[..., None]
            )
        lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
        return vectors / np.maximum(lengths, np.finfo(np.float32).tiny)[..., None]

    def __call__(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Prepared queries (Q, D) against places (N, rows, D): each place's best row, -inf if it has none."""
        rows = places.reshape(-1, places.shape[-1])
        scores = self._own.encoder.score(queries, rows) if self._own else queries @ self.prepare(rows).T
        scores[:, ~_present(rows)] = -np.inf
        return scores if places.shape[1] == 1 else scores.reshape(len(queries), len(places), -1).max(axis=2)


def mean_vector(database: Descriptors) -> np.ndarray:
    total, count = np.zeros(database.dimension), 0
    for block in database.blocks(rows=1):
        vectors = database.read(block, rows=1)[:, 0]
        total += vectors.sum(axis=0, dtype=np.float64)
        count += int(_present(vectors).sum())
    return (total / max(count, 1)).astype(np.float32)


def search(
    database: Descriptors, queries: Descriptors, count: int, similarity: Similarity, pool: Pool
) -> Iterator[Ranking]:
    """Each query's best `count`. A blank or unreadable image is never a result and has none."""
    shared = pool.share(similarity)
    digests = pool.map(lambda shard: _digest(database.read(shard)), database.blocks())
    salt = b"".join([f"{count} {similarity.identity} {code_digest()}".encode(), *digests])

    def search_shard(vectors: np.ndarray, shard: slice) -> Best:
        return pool.compute(_search_shard, shared, vectors, database.read(shard), shard.start, count)

    def search_block(vectors: np.ndarray) -> Best:
        key = _digest(vectors, salt)
        if saved := pool.cache.get([key]):
            scores, matches = np.frombuffer(saved[key], "<f4").reshape(2, len(vectors), -1)
            return scores, matches.view("<i4")
        found: list[Best] = []
        for best in pool.map(
            partial(search_shard, pool.share(similarity.prepare(vectors))), database.blocks()
        ):
            found.append(best)
            if sum(scores.shape[1] for scores, _ in found) > 4 * count:
                found = [_merge(found, count)]
        scores, matches = _merge(found, count)
        pool.cache.put({key: scores.astype("<f4").tobytes() + matches.astype("<i4").tobytes()})
        return scores, matches

    for block in queries.blocks(rows=1, size=4 * BLOCK_BYTES):
        vectors = queries.read(block, rows=1)[:, 0]
        for present, scores, matches in zip(_present(vectors), *search_block(vectors), strict=True):
            order = np.lexsort((matches, -scores))
            order = order[np.isfinite(scores[order]) & present]
            similarities = scores[order]
            yield Ranking(matches[order], similarities, similarities)


def _search_shard(
    similarity: Similarity, queries: np.ndarray, places: np.ndarray, first: int, count: int
) -> Best:
    scores = similarity(queries, places)
    return _best(scores, np.arange(first, first + len(places), dtype=np.int32)[None], count)


def _merge(found: list[Best], count: int) -> Best:
    scores, matches = (np.hstack(parts) for parts in zip(*found, strict=True))
    return _best(scores, matches, count)


def _best(scores: np.ndarray, matches: np.ndarray, count: int) -> Best:
    matches = np.broadcast_to(matches, scores.shape)
    if scores.shape[1] <= count:
        return scores, matches
    chosen = np.argpartition(scores, -count, axis=1)[:, -count:]
    return np.take_along_axis(scores, chosen, 1), np.take_along_axis(matches, chosen, 1)


def _present(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors.any(axis=-1))


def _digest(array: np.ndarray, salt: bytes = b"") -> bytes:
    digest = hashlib.sha256(salt + str(array.shape).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
