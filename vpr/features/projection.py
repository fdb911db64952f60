"""Reducing dense descriptors by PCA, in bytes."""

from typing import NamedTuple

import numpy as np

from vpr.features import landmarks
from vpr.features.jit import kernel
from vpr.features.products import Columns, multiply, pack_columns
from vpr.features.rootsift import BYTE_SCALE
from vpr.features.simd import convert, load, maximum, minimum, splat, store, total

BYTE_OFFSET = 64  # A reduced descriptor is held as landmarks.LENGTH times its value, plus this.
_WHITENING = 0.75  # Full whitening would amplify the noise in the weak components.
ROW_WEIGHT = 0.6  # The sky is not the ground: the last dimension is the image row, -0.5 to 0.5, times this.


class Projection(NamedTuple):
    columns: Columns
    factors: np.ndarray  # Undoes each column's own quantisation.


def fit_projection(descriptors: np.ndarray, dimensions: int) -> np.ndarray:
    """The mean of unit RootSIFT descriptors, then `dimensions - 1` scaled principal axes, as rows."""
    variances, axes = np.linalg.eigh(np.cov(descriptors.T))
    strongest = np.argsort(-variances)[: dimensions - 1]
    scaled = axes[:, strongest] / np.maximum(variances[strongest], 1e-8) ** (_WHITENING / 2)
    return np.vstack([descriptors.mean(axis=0), scaled.T]).astype(np.float32)


def pack_projection(fitted: np.ndarray) -> Projection:
    mean, axes = fitted[0], np.vstack([fitted[1:], np.zeros_like(fitted[:1])])
    factors = np.abs(axes).max(axis=1) / 127
    quantised = np.rint(axes / np.maximum(factors, 1e-12)[:, None])
    return Projection(pack_columns(quantised, -BYTE_SCALE * quantised @ mean), factors.astype(np.float32))


@kernel
def project(descriptors: np.ndarray, height: float, projection: Projection, out: np.ndarray) -> None:
    """Reduce descriptors (a multiple of ROW_BLOCK) taken at `height`, from 0 at the top of the image to 1."""
    count, dimensions = out.shape
    products = np.empty((count, dimensions), np.int32)
    multiply(descriptors.view(np.int32), projection.columns, products)
    row = ROW_WEIGHT * (height - 0.5)
    length = np.float32(landmarks.LENGTH / np.sqrt(1 + row * row))
    for i in range(count):
        squares = splat(np.float32(0), 16)
        for j in range(0, dimensions, 16):
            value = convert(load(products, i * dimensions + j, 16), np.float32) * load(
                projection.factors, j, 16
            )
            squares = squares + value * value
        factor = length / np.sqrt(total(squares) + np.float32(1e-12))
        for j in range(0, dimensions, 16):
            value = convert(load(products, i * dimensions + j, 16), np.float32) * load(
                projection.factors, j, 16
            )
            value = maximum(minimum(value * factor, landmarks.LIMIT), -landmarks.LIMIT) + (BYTE_OFFSET + 0.5)
            store(out, i * dimensions + j, convert(convert(value, np.int32), np.int8))
        out[i, dimensions - 1] = int(row * length + BYTE_OFFSET + 0.5)
