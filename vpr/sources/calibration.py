"""Calibration from files and settings, for recordings that carry none or a wrong one."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vpr.camera import Camera
from vpr.config.loading import MAX_FILE_BYTES, parse_yaml
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import as_pose, camera_matrix, invert
from vpr.sources.messages import make_camera, resized_camera


def read_camera(path: Path, rectified: bool = False) -> tuple[Camera, tuple[int, int]]:
    """A ROS, EuRoC or Kalibr YAML file's camera, and the height and width that it was calibrated at."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise VprError(f"cannot read {path}: {error.strerror}") from error
    # OpenCV writes a first line and tags that are not YAML.
    content = parse_yaml(re.sub(rb"%YAML:[0-9.]*|!!opencv-matrix", b"", text), str(path))
    try:
        fields = _lower_keys(content)
        return _parse_camera(_lower_keys(fields.get("cam0", fields)), rectified)
    except KeyError as error:
        problem = f"it has no {error.args[0]}"
    except (TypeError, ValueError, AttributeError, VprError) as error:
        problem = str(error)
    raise VprError(f"{path} is no ROS, EuRoC or Kalibr camera calibration: {problem}")


def _lower_keys(fields: Any) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise ValueError("it holds no `key: value` lines")
    return {str(key).strip().lower(): value for key, value in fields.items()}


def _parse_camera(fields: dict[str, Any], rectified: bool) -> tuple[Camera, tuple[int, int]]:
    def numbers(key: str, *sizes: int) -> np.ndarray:
        value = _lower_keys(fields[key])["data"] if isinstance(fields[key], dict) else fields[key]
        found = np.array(value, np.float64).ravel()
        if len(found) not in sizes or not np.isfinite(found).all():
            raise ValueError(f"{key} needs {' or '.join(map(str, sizes))} numbers")
        return found

    model = str(fields.get("distortion_model", "")).lower()
    if str(fields.get("camera_model", "pinhole")).lower() != "pinhole" or model == "fov":
        raise ValueError("only pinhole and equidistant cameras are supported")
    key = next((key for key in ("distortion_coefficients", "distortion_coeffs") if key in fields), None)
    if key is None and model not in ("", "none"):
        raise KeyError("distortion_coefficients")
    distortion = numbers(key, 0, 4, 5, 8, 12, 14) if key else np.zeros(4)
    if "intrinsics" in fields:
        matrix, (width, height) = camera_matrix(*numbers("intrinsics", 4)), numbers("resolution", 2)
    else:
        matrix = numbers("camera_matrix", 9).reshape(3, 3)
        (width,), (height,) = numbers("image_width", 1), numbers("image_height", 1)
        if rectified and "projection_matrix" in fields:
            matrix, distortion, model = numbers("projection_matrix", 12).reshape(3, 4)[:, :3], np.zeros(4), ""
    camera = make_camera(matrix, distortion, model)
    if camera is None or min(width, height) < 1:
        raise ValueError("its focal lengths and image size must be above zero")
    if "t_bs" in fields:
        camera = replace(camera, body_from_camera=as_pose(numbers("t_bs", 16).reshape(4, 4)))
    elif "t_cam_imu" in fields:
        camera = replace(camera, body_from_camera=invert(as_pose(numbers("t_cam_imu", 16).reshape(4, 4))))
    return camera, (int(height), int(width))


class Calibration:
    """What the settings say about the camera. It beats what the recording says."""

    def __init__(self, settings: SourceSettings, rectified: bool = False) -> None:
        self.camera: Camera | None = None
        self._shape: tuple[int, int] | None = None
        if settings.calibration:
            self.camera, self._shape = read_camera(settings.calibration, rectified)
        elif settings.intrinsics:
            self.camera = Camera(camera_matrix(*settings.intrinsics))
        self._mount = as_pose(settings.body_from_camera) if settings.body_from_camera else None

    def apply(self, frame: Frame, body_from_camera: np.ndarray | None = None) -> Frame:
        """`body_from_camera` is what tf says, and counts last."""
        camera = self.camera
        if camera and self._shape and not (camera := resized_camera(camera, self._shape, frame.image.shape)):
            sizes = (f"{shape[1]}x{shape[0]}" for shape in (self._shape, frame.image.shape))
            raise VprError(
                "source.calibration is for {} images, not {}; calibrate at that size".format(*sizes)
            )
        own, camera = frame.camera or camera, camera or frame.camera
        if own is None or camera is None:
            return frame
        mounts = (self._mount, camera.body_from_camera, own.body_from_camera, body_from_camera)
        mount = next((pose for pose in mounts if pose is not None), None)
        camera = replace(camera, body_from_camera=mount, right=own.right, left_from_right=own.left_from_right)
        return replace(frame, camera=camera)
