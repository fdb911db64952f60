"""PCA whitening of whole-image vectors."""

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.normalise import signed_power, unit
from vpr.errors import VprError


def fit_whitening(vectors: np.ndarray, dimensions: int) -> dict[str, np.ndarray]:
    """The model's arrays. `vectors` is centred in place."""
    if dimensions >= min(len(vectors), vectors.shape[1] + 1):
        raise VprError(
            f"{len(vectors)} vectors of {vectors.shape[1]} dimensions cannot be whitened to {dimensions}; "
            "give more images or lower encoder.whiten"
        )
    mean = vectors.mean(axis=0)
    vectors -= mean
    few_images = len(vectors) < vectors.shape[1]  # Then their Gram matrix is the smaller problem.
    energies, axes = np.linalg.eigh(vectors @ vectors.T if few_images else vectors.T @ vectors)
    energies, axes = np.maximum(energies[::-1][:dimensions], 0), axes[:, ::-1][:, :dimensions].T
    axes = unit(axes @ vectors) if few_images else axes
    # The weakest axes are the least certain, so all are shrunk towards the last one kept.
    scaled = axes / np.sqrt(energies + energies[-1] + 1e-6 * energies[0] + 1e-12)[:, None]
    return {"whitening_mean": mean, "whitening": scaled.astype(np.float32)}


def reduce(vectors: np.ndarray, arrays: dict[str, np.ndarray], settings: EncoderSettings) -> np.ndarray:
    """Whiten or rotate, if the settings say so. A zero row stays zero."""
    if not settings.whiten:
        return vectors
    axes = arrays["whitening"][: settings.whiten]
    reduced = (vectors - arrays["whitening_mean"]) @ axes.T * vectors.any(axis=1, keepdims=True)
    if settings.rotate:
        reduced = signed_power(reduced / np.sqrt(np.einsum("ij,ij->i", axes, axes)), settings.signed_power)
    return unit(reduced)
