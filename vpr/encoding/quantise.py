"""Product quantisation of whole-image vectors, through faiss."""

from typing import Any

import numpy as np

from vpr.errors import VprError

_BITS = 8


def fit_codebook(vectors: np.ndarray, size: int, seed: int) -> np.ndarray:
    """`size` x 256 x the dimensions of a part."""
    import faiss

    if len(vectors) < 1 << _BITS:
        raise VprError(f"encoder.quantise needs 256 usable images and there are {len(vectors)}; give more")
    quantiser = faiss.ProductQuantizer(size * -(-vectors.shape[1] // size), size, _BITS)
    quantiser.cp.seed, quantiser.cp.min_points_per_centroid = seed, 1
    quantiser.train(_padded(vectors, quantiser.d))
    return faiss.vector_to_array(quantiser.centroids).reshape(size, 1 << _BITS, -1)


class Quantiser:
    def __init__(self, codebook: np.ndarray, dimension: int) -> None:
        import faiss

        self._dimension = dimension
        self._faiss: Any = faiss.ProductQuantizer(len(codebook) * codebook.shape[2], len(codebook), _BITS)
        faiss.copy_array_to_vector(codebook.ravel(), self._faiss.centroids)

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """From float32 rows to uint8 rows."""
        return self._faiss.compute_codes(_padded(vectors, self._faiss.d))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._faiss.decode(codes)[:, : self._dimension]


def _padded(vectors: np.ndarray, width: int) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, width - vectors.shape[1]))).astype(np.float32)
