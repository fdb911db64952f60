"""What an aggregation must offer, and the parts that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.features.jit import kernel

Arrays = dict[str, np.ndarray]
_CHUNK = 1 << 22  # Distances computed at once.


class Sums(NamedTuple):
    """An image before normalisation. Regions are the 16 that tiles are made of, or the whole image."""

    values: np.ndarray  # Regions x blocks x width, of each term times `scale` plus `offset`.
    counts: np.ndarray  # float32, regions x words.
    entropies: np.ndarray | None = None  # Tiles x SDE columns.
    scale: int = 1
    offset: int = 0

    def plain(self) -> "Sums":
        """In float32, without scale and offset."""
        shifted = self.values - self.counts[..., None] * self.offset if self.offset else self.values
        return Sums((shifted / self.scale).astype(np.float32), self.counts, self.entropies)


class Aggregation(ABC):
    """Its arrays include `centres`, words x dimensions. It is shared among threads."""

    family: str  # Aggregations of one family can use each other's models.
    is_dot_product = True

    def __init__(self, settings: EncoderSettings, arrays: Arrays) -> None:
        self.settings, self.arrays, self.centres = settings, arrays, arrays["centres"]

    @classmethod
    def fit(cls, points: np.ndarray, settings: EncoderSettings, seed: int) -> Arrays:
        return {"centres": kmeans(points, settings.words, seed)}

    @property
    def shape(self) -> tuple[int, ...]:
        """Blocks, and the width of each. Intra-normalisation works on blocks."""
        return self.centres.shape

    def assign(self, descriptors: np.ndarray) -> np.ndarray:
        """Each descriptor's one word, which SDE counts."""
        return nearest(descriptors, self.centres)

    @abstractmethod
    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        """The float32 blocks of some descriptors, perhaps none. Those of two sets add up to their union's."""

    def pool_regions(
        self, descriptors: np.ndarray, words: np.ndarray, regions: Sequence[np.ndarray | slice]
    ) -> np.ndarray:
        return np.stack([self.pool(descriptors[inside], words[inside]) for inside in regions])

    def terms(self, sums: Sums) -> tuple[Sums, np.ndarray | None]:
        """The sums to normalise, and the origins, if any, to take from each block once for each count."""
        return sums, None

    def finish(self, vectors: np.ndarray) -> np.ndarray:
        """A last change to the normalised rows, for an aggregation with a score of its own."""
        return vectors

    def stored_bytes(self, vectors: np.ndarray) -> int:
        return vectors.nbytes

    def score(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        return queries @ places.T


def nearest(descriptors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    halves, step = (centres**2).sum(axis=1) / 2, max(1, _CHUNK // len(centres))
    chunks = (descriptors[start : start + step] for start in range(0, max(len(descriptors), 1), step))
    return np.concatenate([(chunk @ centres.T - halves).argmax(axis=1) for chunk in chunks])


@kernel
def sum_by_word(rows: np.ndarray, words: np.ndarray, word_count: int) -> np.ndarray:
    sums = np.zeros((word_count, rows.shape[1]), np.float32)
    for i in range(len(rows)):
        row, block = rows[i], sums[words[i]]
        for j in range(len(row)):
            block[j] += row[j]
    return sums


def kmeans(points: np.ndarray, words: int, seed: int) -> np.ndarray:
    import faiss

    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
    clustering = faiss.Kmeans(points.shape[1], words, niter=25, seed=seed, **limits)
    clustering.train(np.ascontiguousarray(points, np.float32))
    return np.asarray(clustering.centroids)
