"""Real cameras as ideal ones: images without distortion, and stereo pairs with aligned rows."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from vpr.camera import COEFFICIENTS, Camera, LensModel
from vpr.features.image import to_grey
from vpr.matching.lenses import project

SMALLEST_SIDE = 64
MAX_PIXELS = 520_000  # Larger images are reduced by a whole factor.
_WIDEST_ZOOM = 0.7  # Keeping more of a wide lens's rim would cost too much resolution in the middle.
_NO_TURN = (0.0, 0.0, 0.0)


class Lens(NamedTuple):
    """Intrinsics in a form that can be stored, and be the key of a cache."""

    model: LensModel
    pinhole: tuple[float, ...]  # fx, fy, cx, cy
    distortion: tuple[float, ...]


@dataclass(frozen=True, eq=False, slots=True)
class CalibratedImage:
    image: np.ndarray  # uint8 grey.
    focal: np.ndarray  # x, y
    centre: np.ndarray
    rotation: np.ndarray  # Takes this view's axes to the real camera's.


def reduction(image: np.ndarray) -> int:
    return math.ceil(math.sqrt(image.shape[0] * image.shape[1] / MAX_PIXELS))


def is_too_small(image: np.ndarray) -> bool:
    return min(image.shape[:2]) // reduction(image) < SMALLEST_SIDE


def reduced(image: np.ndarray, camera: Camera, factor: int) -> tuple[np.ndarray, Lens]:
    """The image in grey and `factor` times smaller, with the intrinsics that fit it."""
    image = to_grey(image)
    if factor > 1:
        height, width = image.shape[0] // factor, image.shape[1] // factor
        whole = image[: height * factor, : width * factor]
        image = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
    return image, lens_of(camera, factor)


def lens_of(camera: Camera, factor: int) -> Lens:
    (fx, _, cx), (_, fy, cy), _ = camera.matrix.tolist()
    pinhole = fx / factor, fy / factor, (cx + 0.5) / factor - 0.5, (cy + 0.5) / factor - 0.5
    count = COEFFICIENTS[camera.model]
    return Lens(camera.model, pinhole, (*camera.distortion.tolist(), *[0.0] * count)[:count])


def real_pixels(camera: Camera, image: np.ndarray) -> np.ndarray | None:
    """Where each pixel of the undistorted view is in the reduced image, unless the two are the same."""
    factor = reduction(image)
    lens, shape = lens_of(camera, factor), (image.shape[0] // factor, image.shape[1] // factor)
    return None if _is_ideal(lens) else _source_pixels(lens, _NO_TURN, _ideal(lens, shape), shape)


def undistorted(image: np.ndarray, lens: Lens) -> CalibratedImage:
    return _resampled(image, lens, _NO_TURN, _ideal(lens, image.shape), image.shape)


def rectified(
    left: tuple[np.ndarray, Lens], right: tuple[np.ndarray, Lens], left_from_right: np.ndarray
) -> tuple[CalibratedImage, CalibratedImage, np.ndarray]:
    """Two parallel views, and the second's position in the first, which lies along x or along y."""
    baseline = left_from_right[:3, 3]
    axis = int(np.argmax(np.abs(baseline[:2])))
    rotation = np.zeros((3, 3))
    rotation[:, axis] = baseline / np.linalg.norm(baseline) * np.sign(baseline[axis])
    ahead = left_from_right[:3, 2] + [0, 0, 1]
    ahead -= rotation[:, axis] * (ahead @ rotation[:, axis])
    rotation[:, 2] = ahead / np.linalg.norm(ahead)
    rotation[:, 1 - axis] = np.cross(rotation[:, 2], rotation[:, axis]) * (1 - 2 * axis)

    shape = left[0].shape
    ideal = _ideal(left[1], shape)
    first, second = (
        _resampled(*camera, tuple(cv2.Rodrigues(turn)[0].ravel()), ideal, shape)
        for camera, turn in ((left, rotation), (right, left_from_right[:3, :3].T @ rotation))
    )
    return first, second, baseline @ rotation


def _is_ideal(lens: Lens) -> bool:
    return lens.model == "pinhole" and not any(lens.distortion)


@lru_cache(maxsize=32)
def _ideal(lens: Lens, shape: tuple[int, ...]) -> tuple[float, ...]:
    """The pinhole that sees about as much as the lens does."""
    if _is_ideal(lens):
        return lens.pinhole
    fx, fy, cx, cy = lens.pinhole
    # Walk outwards along the middle row until the image, or the lens, ends.
    slopes = np.tan(np.linspace(1e-4, 1.4, 1000))
    span = 0.0
    for sign, room in ((-1, cx), (1, shape[1] - 1 - cx)):
        rays = np.column_stack([sign * slopes, 0 * slopes, 1 + 0 * slopes])
        reach = sign * fx * project(lens.model, lens.distortion, rays)[:, 0]
        span += np.interp(room, np.maximum.accumulate(reach), slopes)
    middle = reach[0] / slopes[0]  # The focal length on the axis, which in some models is not fx.
    zoom = float(np.clip(shape[1] / middle / span, _WIDEST_ZOOM, 1)) * middle / fx
    return fx * zoom, fy * zoom, cx, cy


def _resampled(
    image: np.ndarray, lens: Lens, turn: tuple[float, ...], ideal: tuple[float, ...], shape: tuple[int, ...]
) -> CalibratedImage:
    if not (_is_ideal(lens) and lens.pinhole == ideal and image.shape == shape and math.hypot(*turn) < 1e-8):
        source = _source_pixels(lens, turn, ideal, shape)
        image = cv2.remap(image, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return CalibratedImage(image, np.array(ideal[:2]), np.array(ideal[2:]), cv2.Rodrigues(np.array(turn))[0])


@lru_cache(maxsize=16)  # Three for each stereo camera of a rig.
def _source_pixels(
    lens: Lens, turn: tuple[float, ...], ideal: tuple[float, ...], shape: tuple[int, ...]
) -> np.ndarray:
    pixels = np.mgrid[: shape[0], : shape[1]][::-1].reshape(2, -1).T
    rays = np.column_stack([(pixels - ideal[2:]) / ideal[:2], np.ones(len(pixels))])
    flat = project(lens.model, lens.distortion, rays @ cv2.Rodrigues(np.array(turn))[0].T)
    return (flat * lens.pinhole[:2] + lens.pinhole[2:]).reshape(*shape, 2).astype(np.float32)
