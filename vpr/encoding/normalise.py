"""From sums of descriptors to unit vectors."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length 1. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors * (1 / np.maximum(lengths, np.float32(1e-12)))


def vlad(sums: np.ndarray, counts: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Intra-normalised VLADs, one for each leading row of `sums`."""
    return unit(unit(sums - counts[..., None] * centres).reshape(len(sums), -1))
