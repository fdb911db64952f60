"""VLFeat's own VLAD and Fisher encoders."""

import ctypes
from ctypes import c_size_t, c_void_p

import numpy as np

from tests.vlfeat import LIBRARY

_FLOAT = 1
INTRA, SQUARE_ROOT, UNNORMALISED = 1, 2, 4  # vl_vlad_encode's flags.
FISHER_L2, FISHER_IMPROVED = 2, 3


def _call(name, size, *arguments):
    out = np.empty(size, np.float32)
    values = [np.ascontiguousarray(a, np.float32) if isinstance(a, np.ndarray) else a for a in arguments]
    passed = [c_void_p(v.ctypes.data) if isinstance(v, np.ndarray) else c_size_t(v) for v in values]
    getattr(ctypes.CDLL(LIBRARY), name)(c_void_p(out.ctypes.data), _FLOAT, *passed)
    return out


def words_of(points, centres):
    return np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)


def vlad(points, centres, flags):
    assignments = np.eye(len(centres))[words_of(points, centres)]
    shape = centres.shape[::-1]
    return _call("vl_vlad_encode", centres.size, centres, *shape, points, len(points), assignments, flags)


def fisher(points, means, variances, priors, flags):
    """All the gradients by the means, then all those by the deviations."""
    shape = means.shape[::-1]
    return _call(
        "vl_fisher_encode", 2 * means.size, means, *shape, variances, priors, points, len(points), flags
    )
