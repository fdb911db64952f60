"""Short codes for a large map: principal components, then 4-bit product quantisation by faiss."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np

from vpr.database.vectors import best_products, pack, unpack

_COMPONENTS = 1024
_SUBSPACES = 256  # 128 bytes a vector: faiss scans a million in about the time that memory delivers them.
_BITS = 4
_POWER_ITERATIONS = 2


def _times_scatter(basis: np.ndarray, chunks: Iterable[np.ndarray]) -> np.ndarray:
    total = np.zeros_like(basis)
    for chunk in chunks:
        total += chunk.T @ (chunk @ basis)
    return total


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    """As QR, in a fraction of its memory. The second round mends the first's rounding."""
    for _ in range(2):
        variances, directions = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        lengths = np.sqrt(np.maximum(variances, 1e-7 * variances[-1] + 1e-30))
        basis = basis @ (directions / lengths).astype(np.float32)
    return basis


@dataclass(frozen=True, eq=False)
class Codec:
    axes: np.ndarray  # Packed rows, in the order of the subspaces.
    centroids: np.ndarray  # float32, subspaces x 16 x components of each.

    @classmethod
    def fit(cls, sample: Callable[[], Iterable[np.ndarray]], dimension: int) -> "Codec":
        """`sample()` yields the same chunks of float32 rows each time, so they are never all in memory."""
        basis = np.random.default_rng(0).standard_normal((dimension, min(_COMPONENTS, dimension)), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = _orthonormal(_times_scatter(basis, sample()))
        points = np.concatenate([chunk @ basis for chunk in sample()])
        rotation = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1][:, ::-1].astype(np.float32)
        subspaces = min(_SUBSPACES, len(rotation) + len(rotation) % 2)
        rotation = np.pad(rotation, [(0, 0), (0, -len(rotation) % subspaces)])
        # Dealt out back and forth, so that every subspace gets a like share of the variance.
        hands = np.arange(rotation.shape[1]).reshape(-1, subspaces)
        hands[1::2] = hands[1::2, ::-1]
        rotation = rotation[:, hands.T.ravel()]
        quantiser = faiss.ProductQuantizer(rotation.shape[1], subspaces, _BITS)
        quantiser.cp.min_points_per_centroid = 1
        points = points @ rotation
        quantiser.train(np.resize(points, (max(len(points), 1 << _BITS), points.shape[1])))
        centroids = faiss.vector_to_array(quantiser.centroids).reshape(subspaces, 1 << _BITS, -1)
        return cls(pack(np.ascontiguousarray((basis @ rotation).T)), centroids)

    @property
    def code_bytes(self) -> int:
        return len(self.centroids) * _BITS // 8

    def _flat_index(self) -> Any:
        index = faiss.IndexPQ(len(self.axes), len(self.centroids), _BITS, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(self.centroids.ravel(), index.pq.centroids)
        index.is_trained = True
        return index

    def encode(self, chunks: Iterable[np.ndarray]) -> np.ndarray:
        index, axes = self._flat_index(), unpack(self.axes).T
        codes = [index.sa_encode(chunk @ axes) for chunk in chunks]
        return np.concatenate([np.empty((0, self.code_bytes), np.uint8), *codes])

    def project(self, query: np.ndarray) -> np.ndarray:
        return best_products(query, self.axes[:, None], np.arange(len(self.axes)))

    def index(self, codes: np.ndarray) -> Any:
        """A faiss index that takes projected queries."""
        flat = self._flat_index()
        flat.add_sa_codes(codes.reshape(-1, self.code_bytes))
        return faiss.IndexPQFastScan(flat)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, axes=self.axes, centroids=self.centroids)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Codec":
        return cls(**np.load(io.BytesIO(data), allow_pickle=False))
