"""A calibration as ROS states it, and the camera that it gives for the images that actually come."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vpr.camera import BASELINES, COEFFICIENTS, Camera, LensModel, OtherScale, is_off_centre
from vpr.errors import VprError
from vpr.frame import same_aspect

Note = Callable[[str], None]

_MODELS: dict[LensModel, str] = {  # Their names in lower case, without separators.
    "pinhole": "|none|pinhole|plumbbob|rationalpolynomial|rad(ial)?tan(gential)?|[a-z]*brownconrady",
    "fisheye": "equi(distant)?|fisheye|kannalabrandt[48]?|kb4",
    "omni": "omni(dir|directional)?|mei|ucm",
    "double_sphere": "ds|doublesphere",
    "eucm": "eucm",
    "fov": "fov|ftheta",
    "equirectangular": "equirect(angular)?|spherical",
}


def lens_model(name: str) -> LensModel | None:
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return next((model for model, names in _MODELS.items() if re.fullmatch(names, letters)), None)


def make_camera(matrix: np.ndarray, distortion: Sequence[float] | np.ndarray, name: str) -> Camera:
    model, numbers = lens_model(name), np.array(distortion, float)
    if model is None and numbers.any():
        raise VprError(f"the distortion model {name[:40]!r} is unknown; use {', '.join(_MODELS)}")
    if model == "omni" and len(numbers) == 5 and np.abs(numbers[2:4]).max() < 0.05 < numbers[4]:
        numbers = np.roll(numbers, 1)  # Drivers put xi at either end; p1 and p2 are always small.
    elif model == "omni" and len(numbers) not in (1, 5):
        raise VprError("an omni camera needs xi, k1, k2, p1 and p2")
    length = COEFFICIENTS[model := model or "pinhole"]
    if model == "pinhole":
        length = next((size for size in (4, 5, 8, 12) if size >= len(numbers)), length)
    if not numbers[length:].any():
        numbers = np.append(numbers, np.zeros(length))[:length]
    return Camera(matrix, numbers, model)


@dataclass(frozen=True, eq=False, slots=True)
class CameraInfo:
    camera: Camera  # In pixels of the whole sensor, before rectification.
    size: tuple[float, float] = (0, 0)  # Width and height; zero if they are not stated.
    projection: np.ndarray = field(default_factory=lambda: np.zeros((3, 4)))
    rectification: np.ndarray = field(default_factory=lambda: np.eye(3))
    binning: tuple[float, ...] = (1, 1)
    region: tuple[float, ...] = (0, 0, 0, 0)  # x, y, width and height.

    @classmethod
    def of(cls, message: Any) -> "CameraInfo":
        # ROS 1 spells the matrices in capitals.
        d, k, r, p = (
            np.array(getattr(message, n if hasattr(message, n) else n.upper()), float) for n in "dkrp"
        )
        if not k[0] > 0:
            raise VprError("it is uncalibrated")
        roi = message.roi
        return cls(
            make_camera(k.reshape(3, 3), d, message.distortion_model),
            (message.width, message.height),
            p.reshape(3, 4),
            r.reshape(3, 3),
            (message.binning_x, message.binning_y),
            (roi.x_offset, roi.y_offset, roi.width, roi.height),
        )

    @property
    def is_projected(self) -> bool:
        return bool(np.isfinite(self.projection).all() and self.projection.diagonal()[:2].min() > 0)

    def turn(self) -> np.ndarray:
        """Takes the raw camera's axes to the rectified one's. Many drivers leave it zero."""
        return self.rectification if abs(np.linalg.det(self.rectification) - 1) < 0.01 else np.eye(3)

    def fitted(self, shape: tuple[int, ...], rectified: bool = False, note: Note = lambda _: None) -> Camera:
        """The camera after cropping, binning and resizing to this shape."""
        camera = Camera(self.projection[:, :3]) if rectified and self.is_projected else self.camera
        size, image, binning = np.array(self.size), np.array(shape[1::-1]), np.maximum(self.binning, 1)
        if not size.all():
            return Camera.panorama(*image.tolist()) if camera.model == "equirectangular" else camera
        if is_off_centre(camera.matrix, self.size[::-1]):
            # Some drivers bin or crop the matrix but not the size, or the size but not the matrix.
            for scale in (np.ones(2), 1 / binning):
                matrix = _resized(camera.matrix, np.zeros(2), scale)
                if np.abs(matrix[:2, 2] / image - 0.5).max() < 0.1:
                    stated, meant = ("{:.0f}x{:.0f}".format(*sides) for sides in (size, image / scale))
                    note(f"The calibration's {stated} does not fit its principal point, so {meant} is used.")
                    return replace(camera, matrix=matrix)
        origin, window = np.array(self.region[:2]), np.array(self.region[2:])
        # An image of the whole sensor's size is not cropped, unless by coincidence with the binning.
        cropped = bool(window.all() and (window < size).any())
        if not cropped or (
            np.allclose(image, size / binning, atol=1) and not np.allclose(image, window, atol=1)
        ):
            origin, window, cropped = np.zeros(2), size, False
        if not any(same_aspect(tuple(stated), tuple(image)) for stated in (window / binning, window)):
            expected = window // binning
            raise VprError(f"it is for {expected[0]:.0f}x{expected[1]:.0f} images, not {image[0]}x{image[1]}")
        return replace(camera, matrix=_resized(camera.matrix, origin, image / window), cropped=cropped)


def _resized(matrix: np.ndarray, origin: np.ndarray, scale: np.ndarray) -> np.ndarray:
    resize = np.diag([*scale, 1])
    resize[:2, 2] = (0.5 - origin) * scale - 0.5
    return resize @ matrix


def stereo_pose(left: CameraInfo, right: CameraInfo, rectified: bool) -> np.ndarray | None:
    """The right camera in the left one's optical frame, if their projections hold a baseline."""
    if not (left.is_projected and right.is_projected):
        return None
    first, second = (info.projection[:2, 3] / info.projection.diagonal()[:2] for info in (left, right))
    pose = np.eye(4)
    pose[:2, 3] = first - second
    if not rectified:
        pose[:3, :3], pose[:3, 3] = left.turn().T @ right.turn(), left.turn().T @ pose[:3, 3]
    return pose if pose[:3, 3].any() else None


def reconciled(
    left: CameraInfo, right: CameraInfo, rectified: bool, in_tf: np.ndarray | None, note: Note
) -> tuple[np.ndarray | None, OtherScale | None]:
    """The right camera's pose from the projections and from tf, and any doubt about its distance."""
    stated = stereo_pose(left, right, rectified)
    if in_tf is None or not is_baseline(in_tf):
        return stated, None
    in_tf = in_tf.copy()
    if rectified:
        in_tf[:3, :3], in_tf[:3, 3] = left.turn() @ in_tf[:3, :3] @ right.turn().T, left.turn() @ in_tf[:3, 3]
    if stated is None:
        return in_tf, None
    ours, theirs = (float(np.linalg.norm(pose[:3, 3])) for pose in (stated, in_tf))
    if stated[0, 3] < 0 < in_tf[0, 3]:
        note("The right CameraInfo's Tx has the wrong sign for tf's baseline, and is reversed.")
        stated[:3, 3] *= -1
    lengths = f"the stereo baseline is {ours:.3g} m in CameraInfo and {theirs:.3g} m in tf"
    if not is_baseline(stated):
        note(f"{lengths[0].upper()}{lengths[1:]}; tf's is used.")
        stated[:3, 3] *= theirs / ours
    elif abs(theirs / ours - 1) > 0.1:
        return stated, OtherScale(theirs / ours, lengths)
    return stated, None


def is_baseline(pose: np.ndarray) -> bool:
    return bool(BASELINES[0] < np.linalg.norm(pose[:3, 3]) < BASELINES[1])
