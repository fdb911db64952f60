"""Small matrices inside kernels, where numpy's own routines would load LAPACK and double the compile time."""

import math

import numpy as np

from vpr.features.jit import float_kernel


@float_kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@float_kernel
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            for j in range(right.shape[1]):
                out[i, j] += left[i, k] * right[k, j]
    return out


@float_kernel
def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, which needs no pivoting."""
    out = matrix.copy()
    for k in range(len(out)):
        gain, out[k, k] = 1 / max(out[k, k], 1e-30), 1
        for j in range(len(out)):
            out[k, j] *= gain
        for i in range(len(out)):
            if i != k:
                factor, out[i, k] = out[i, k], 0
                for j in range(len(out)):
                    out[i, j] -= factor * out[k, j]
    return out


@float_kernel
def rigid_inverse(pose: np.ndarray) -> np.ndarray:
    out = np.eye(4)
    for i in range(3):
        for j in range(3):
            out[i, j] = pose[j, i]
            out[i, 3] -= pose[j, i] * pose[j, 3]
    return out


@float_kernel
def motion(step: np.ndarray) -> np.ndarray:
    """The pose of a translation and a rotation vector."""
    out, angle = np.eye(4), math.sqrt(step[3] ** 2 + step[4] ** 2 + step[5] ** 2 + 1e-30)
    sin, versine = math.sin(angle) / angle, 2 * (math.sin(angle / 2) / angle) ** 2
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        out[i, 3], out[i, i] = step[i], 1 - versine * (step[3 + j] ** 2 + step[3 + k] ** 2)
        out[j, k] = versine * step[3 + j] * step[3 + k] - sin * step[3 + i]
        out[k, j] = versine * step[3 + j] * step[3 + k] + sin * step[3 + i]
    return out


@float_kernel
def largest_sigma(covariance: np.ndarray) -> float:
    """Of a 3x3 covariance, from the roots of its characteristic polynomial."""
    mean = (covariance[0, 0] + covariance[1, 1] + covariance[2, 2]) / 3
    a, b, c = covariance[0, 0] - mean, covariance[1, 1] - mean, covariance[2, 2] - mean
    d, e, f = covariance[1, 2], covariance[0, 2], covariance[0, 1]
    spread = math.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6 + 1e-60)
    cosine = (a * b * c + 2 * d * e * f - a * d * d - b * e * e - c * f * f) / (2 * spread**3)
    return math.sqrt(abs(mean + 2 * spread * math.cos(math.acos(min(max(cosine, -1), 1)) / 3)))
