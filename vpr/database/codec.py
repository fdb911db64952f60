"""Short codes for a large map: principal components, then two rounds of faiss's 4-bit product quantiser.

The first round codes the leading components, and is scanned for every place. The second codes what the first
left of all the components, and is added for the best few thousand.
"""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np

from vpr.database.vectors import BulkProduct, best_products, pack, unpack
from vpr.features.jit import kernel

_ROUNDS = ((512, 128), (1024, 256))  # Components and subspaces: 64 and 128 bytes a vector.
_BITS = 4
_WORDS = 1 << _BITS
_POWER_ITERATIONS = 2

Chunks = Iterable[np.ndarray]


@dataclass(frozen=True, eq=False)
class _Round:
    components: np.ndarray  # Subspaces x the components in each. -1 pads, and picks a column of zeros.
    centroids: np.ndarray  # float32, subspaces x 16 x components in each.

    @classmethod
    def fit(cls, points: np.ndarray, ranked: np.ndarray, subspaces: int) -> "_Round":
        subspaces = min(subspaces, len(ranked) + len(ranked) % 2)
        hands = np.pad(ranked, (0, -len(ranked) % subspaces), constant_values=-1).reshape(-1, subspaces)
        hands[1::2] = hands[1::2, ::-1]  # Dealt back and forth, for a like share of the variance.
        quantiser = faiss.ProductQuantizer(hands.size, subspaces, _BITS)
        quantiser.cp.min_points_per_centroid = 1
        quantiser.train(np.resize(points[:, hands.T.ravel()], (max(len(points), _WORDS), hands.size)))
        return cls(hands.T, faiss.vector_to_array(quantiser.centroids).reshape(subspaces, _WORDS, -1))

    def empty_index(self) -> Any:
        index = faiss.IndexPQ(self.components.size, len(self.components), _BITS, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(self.centroids.ravel(), index.pq.centroids)
        index.is_trained = True
        return index

    def take_from(self, points: np.ndarray) -> np.ndarray:
        """Return the codes, and leave in `points` what they miss."""
        index, columns = self.empty_index(), self.components.ravel()
        codes = index.sa_encode(points.take(columns, axis=1))
        points[:, columns] -= index.sa_decode(codes)
        points[:, -1] = 0
        return codes


@dataclass(frozen=True, eq=False)
class Codec:
    axes: np.ndarray  # Packed rows; the last is zero.
    # Queries vary where places do, so an error counts for more along an axis with more spread. Places are
    # stretched by it before they are quantised, and queries shrunk.
    spreads: np.ndarray
    rounds: tuple[_Round, ...]

    @classmethod
    def fit(cls, sample: Callable[[], Chunks], dimension: int) -> "Codec":
        """`sample()` yields the same chunks of packed rows each time, so they are never all in memory."""
        shape = dimension, min(_ROUNDS[-1][0], dimension)
        basis = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = _orthonormal(_times_scatter(basis, sample()))
        points = np.concatenate([unpack(chunk) @ basis for chunk in sample()])
        mean = points.mean(axis=0)
        variances, rotation = np.linalg.eigh(points.T @ points / len(points) - np.outer(mean, mean))
        rotation, variances = np.pad(rotation[:, ::-1], [(0, 0), (0, 1)]), np.pad(variances[::-1], (0, 1))
        spreads = np.sqrt(np.maximum(variances, 1e-4 * abs(variances[0]) + 1e-12))
        points, rounds = points @ (rotation * spreads), []
        for components, subspaces in _ROUNDS:
            ranked = np.argsort(-points[:, :-1][:, :components].var(axis=0), kind="stable")
            rounds.append(_Round.fit(points, ranked, subspaces))
            rounds[-1].take_from(points)
        del points  # Fitting is when a large map needs the most memory.
        axes = [pack(part @ basis.T) for part in np.array_split(rotation.T, 16) if len(part)]
        return cls(np.concatenate(axes), spreads, tuple(rounds))

    @property
    def code_bytes(self) -> int:
        return sum(len(round.components) for round in self.rounds) // 2

    def encode(self, chunks: Chunks) -> np.ndarray:
        product, codes = BulkProduct(self.axes), [np.empty((0, self.code_bytes), np.uint8)]
        for chunk in chunks:
            points = product(chunk) * self.spreads
            codes.append(np.hstack([round.take_from(points) for round in self.rounds]))
        return np.concatenate(codes)

    def project(self, query: np.ndarray) -> np.ndarray:
        return best_products(query, self.axes[:, None], np.arange(len(self.axes))) / self.spreads

    def index(self, codes: np.ndarray) -> Any:
        """A faiss index of the first round of rows of codes, for `first_search`."""
        flat = self.rounds[0].empty_index()
        flat.add_sa_codes(np.ascontiguousarray(codes[:, : flat.code_size]))
        return faiss.IndexPQFastScan(flat)

    def first_search(self, index: Any, projected: np.ndarray, count: int) -> np.ndarray:
        """The numbers of the best rows, best first."""
        scores, rows = index.search(projected[None, self.rounds[0].components.ravel()], count)
        order = np.lexsort((rows[0], -scores[0]))
        return rows[0, order][rows[0, order] >= 0]

    def score(self, projected: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Estimate the query's dot product with each row of codes, from both rounds."""
        tables = [np.einsum("swc,sc->sw", r.centroids, projected[r.components]) for r in self.rounds]
        return _look_up(np.concatenate(tables), codes)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        parts = [part for round in self.rounds for part in (round.components, round.centroids)]
        np.savez(buffer, self.axes, self.spreads, *parts)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Codec":
        axes, spreads, *parts = np.load(io.BytesIO(data), allow_pickle=False).values()
        return cls(axes, spreads, tuple(map(_Round, parts[::2], parts[1::2])))


@kernel
def _look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(codes), np.float32)
    for row in range(len(codes)):
        low = high = np.float32(0)
        for byte in range(codes.shape[1]):
            low += table[2 * byte, codes[row, byte] & 15]
            high += table[2 * byte + 1, codes[row, byte] >> 4]
        totals[row] = low + high
    return totals


def _times_scatter(basis: np.ndarray, chunks: Chunks) -> np.ndarray:
    total = np.zeros_like(basis)
    for chunk in map(unpack, chunks):
        total += chunk.T @ (chunk @ basis)
    return total


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    """As QR, in a fraction of its memory. The second round mends the first's rounding."""
    for _ in range(2):
        variances, directions = np.linalg.eigh(basis.T @ basis)
        basis = basis @ (directions / np.sqrt(np.maximum(variances, 1e-7 * variances[-1] + 1e-30)))
    return basis
