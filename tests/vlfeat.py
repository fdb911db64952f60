"""The published DenseVLAD recipe on VLFeat's own dense SIFT: the encoder's oracle and its benchmark peer."""

import ctypes
import ctypes.util
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p

import numpy as np

LIBRARY = ctypes.util.find_library("vl")
_INTEGERS = "width height step_x step_y left top right bottom turns bins_x bins_y size_x size_y flat"


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = (
        *((name, c_int) for name in _INTEGERS.split()),
        ("window_size", c_double),
        ("count", c_int),
        ("length", c_int),
        ("keypoints", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


def dense_rootsift(grey, sizes=(4, 6, 8, 10), step=2):
    library = ctypes.CDLL(LIBRARY)
    library.vl_dsift_new_basic.restype = POINTER(_Filter)
    levels = np.ascontiguousarray(grey, np.float32) / 255
    height, width = levels.shape
    smooth = np.empty_like(levels)
    for size in sizes:
        source, target = c_void_p(levels.ctypes.data), c_void_p(smooth.ctypes.data)
        across, sigma = c_size_t(width), c_double(size / 6)
        library.vl_imsmooth_f(target, across, source, across, c_size_t(height), across, sigma, sigma)
        handle = library.vl_dsift_new_basic(width, height, step, size)
        sift = handle.contents
        sift.left = sift.top = int(1.5 * (max(sizes) - size))
        sift.flat, sift.window_size = 1, 1.5
        library._vl_dsift_update_buffers(handle)
        library.vl_dsift_process(handle, target)
        contrast = np.ctypeslib.as_array(sift.keypoints, (sift.count, 4))[:, 3]
        found = np.ctypeslib.as_array(sift.descriptors, (sift.count, 128))[contrast >= 0.005]
        library.vl_dsift_delete(handle)
        found *= 512
        np.floor(np.minimum(found, 255, out=found), out=found)
        found /= found.sum(axis=1, keepdims=True)
        yield np.sqrt(found, out=found)


def densevlad(grey, centres):
    from scipy.sparse import csr_array

    residuals = np.zeros(centres.shape)
    for descriptors in dense_rootsift(grey):
        words = (descriptors @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        count = len(words)
        members = csr_array((np.ones(count, np.float32), words, np.arange(count + 1)), (count, len(centres)))
        residuals += members.T @ descriptors - np.bincount(words, minlength=len(centres))[:, None] * centres
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)
    return residuals.ravel() / np.linalg.norm(residuals)
