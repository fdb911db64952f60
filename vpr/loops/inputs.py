"""Checking what a caller passes to the detector, and bringing it to one form."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from vpr.errors import VprError
from vpr.features.image import check_image
from vpr.frame import Camera, Frame, FrameId
from vpr.geometry import GpsFix, as_numbers, as_pose


def make_frame(
    image: np.ndarray,
    stamp: float | None,
    id: FrameId | None,
    pose: ArrayLike | None,
    gps: GpsFix | ArrayLike | None,
    depth: np.ndarray | None,
    right: np.ndarray | None,
    camera: Camera | ArrayLike | None,
) -> Frame:
    check_image(image)
    if stamp is not None and not (isinstance(stamp, Real) and math.isfinite(stamp)):
        raise VprError(f"the stamp is {stamp!r}; pass seconds as a finite number, or None")
    if not (id is None or isinstance(id, Integral | str)):
        raise VprError(f"the id is a {type(id).__name__}; pass an int or a str")
    if right is not None:
        check_image(right)
    for name, other in (("depth", depth), ("right", right)):
        if other is not None and np.shape(other)[:2] != image.shape[:2]:
            raise VprError(
                f"{name} has shape {np.shape(other)} and the image {image.shape}; they must be one size"
            )
    return Frame(
        image,
        None if stamp is None else float(stamp),
        int(id) if isinstance(id, Integral) else id,
        None if pose is None else as_pose(pose),
        as_fix(gps),
        None if depth is None else _as_metres(np.asarray(depth).reshape(image.shape[:2])),
        right,
        _as_camera(camera),
    )


def as_fix(gps: GpsFix | ArrayLike | None) -> GpsFix | None:
    """Also takes `latitude, longitude[, altitude[, sigma]]`, where NaN degrees mean that there is no fix."""
    if gps is None or isinstance(gps, GpsFix):
        return gps
    numbers = as_numbers(gps, "gps")
    if numbers.shape not in ((2,), (3,), (4,)):
        raise VprError("gps is a vpr.GpsFix, or latitude, longitude and optionally altitude and sigma")
    return None if np.isnan(numbers[:2]).any() else GpsFix(*numbers.tolist())


def _as_metres(depth: np.ndarray) -> np.ndarray:
    if not np.issubdtype(depth.dtype, np.floating):
        # Cameras count in millimetres, fifths of one and more, and a wrong guess would scale every loop.
        raise VprError(f"depth is {depth.dtype}; pass floats in metres, as in depth / 1000 for millimetres")
    return depth.astype(np.float32, copy=False)


def _as_camera(camera: Camera | ArrayLike | None) -> Camera | None:
    if camera is None or isinstance(camera, Camera):
        return camera
    matrix = as_numbers(camera, "camera")
    if matrix.shape != (3, 3) or not (np.isfinite(matrix).all() and min(matrix[0, 0], matrix[1, 1]) > 0):
        raise VprError("camera is a vpr.Camera, or a 3x3 matrix of intrinsics with positive focal lengths")
    return Camera(matrix)
