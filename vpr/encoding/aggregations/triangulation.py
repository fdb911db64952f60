"""Triangulation embedding: the directions from every anchor to a descriptor, whitened."""

from collections.abc import Iterator, Sequence

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.aggregations.base import Aggregation, Arrays
from vpr.encoding.normalise import unit

MAX_DEMOCRATIC = 5000  # Descriptors that are weighed against each other; of more, an even selection.
_ITERATIONS = 10
_DAMPING = 0.3
_CHUNK = 2048


class Triangulation(Aggregation):
    """The embeddings are summed."""

    family = "triangulation"

    @classmethod
    def fit(cls, points: np.ndarray, settings: EncoderSettings, seed: int) -> Arrays:
        centres = super().fit(points, settings, seed)["centres"]
        points = points[:: max(1, len(points) // (20 * centres.size))]
        total = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in _directions(points, centres))
        mean = total / len(points)
        centred = (chunk - np.float32(mean) for chunk in _directions(points, centres))
        variances, axes = np.linalg.eigh(sum(chunk.T @ chunk for chunk in centred) / len(points))
        # The strongest axes, as many as a descriptor has, only repeat the descriptor and are dropped.
        kept = slice(-centres.shape[1] - 1, None, -1)
        scaled = axes[:, kept] / np.sqrt(np.maximum(variances[kept], 0) + 1e-6 * variances[-1])
        return {"centres": centres, "direction_mean": np.float32(mean), "direction_axes": scaled.T.copy()}

    @property
    def shape(self) -> tuple[int, ...]:
        return 1, len(self.arrays["direction_axes"])

    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        total = sum(chunk.sum(axis=0) for chunk in _directions(descriptors, self.centres))
        centred = total - len(descriptors) * self.arrays["direction_mean"]
        return (self.arrays["direction_axes"] @ centred)[None]


class Democratic(Triangulation):
    """The embeddings are weighted so that each adds equally to the image's similarity with itself."""

    def pool_regions(
        self, descriptors: np.ndarray, words: np.ndarray, regions: Sequence[np.ndarray | slice]
    ) -> np.ndarray:
        every = max(1, -(-len(descriptors) // MAX_DEMOCRATIC))
        directions = np.concatenate(list(_directions(descriptors[::every], self.centres)))
        embedded = unit((directions - self.arrays["direction_mean"]) @ self.arrays["direction_axes"].T)
        inside = np.zeros((len(regions), len(descriptors)), np.float32)
        for row, region in zip(inside, regions, strict=True):
            row[region] = 1
        return (inside[:, ::every] * democratic_weights(embedded) @ embedded)[:, None]


def democratic_weights(embedded: np.ndarray) -> np.ndarray:
    """Sinkhorn scaling of the similarities of unit rows, negative ones taken as 0."""
    similarities = np.maximum(embedded @ embedded.T, 0)
    weights = np.ones(len(embedded), np.float32)
    for _ in range(_ITERATIONS):
        weights /= np.maximum(weights * (similarities @ weights), 1e-12) ** _DAMPING
    return weights


def _directions(descriptors: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, max(len(descriptors), 1), _CHUNK):
        yield unit(descriptors[start : start + _CHUNK, None] - centres).reshape(-1, centres.size)
