"""The YAML files of ROS, OpenCV, EuRoC, Kalibr, VINS and ORB-SLAM."""

import re
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vpr.config.loading import MAX_FILE_BYTES, parse_yaml
from vpr.errors import VprError
from vpr.geometry import as_pose, camera_matrix, invert
from vpr.sources.camera_info import CameraInfo, lens_model, make_camera


class FileCamera(NamedTuple):
    info: CameraInfo
    topic: str = ""
    mount: np.ndarray | None = None  # Its pose on the file's body, which is mostly an IMU.
    first_from_camera: np.ndarray | None = None  # Its pose in the file's first camera.


class CalibrationFile(NamedTuple):
    cameras: list[FileCamera]
    depth_scale: float | None = None  # Depth values in a metre.


def read_calibration(path: Path) -> CalibrationFile:
    content = _load(path)
    try:
        fields = _Fields(content)
        if fields.first("camera.fx", "camera1.fx"):
            return _orb_slam(fields)
        if fields.first("model_type", "cam0_calib"):
            cameras = _vins(fields, path.parent)
        else:
            cameras = _kalibr(fields) if "cam0" in fields else [_single(fields)]
    except KeyError as error:
        problem = f"it has no {error.args[0]}"
    except (TypeError, ValueError, VprError) as error:
        problem = str(error)
    else:
        if (first := cameras[0].mount) is not None:
            for index, camera in enumerate(cameras):
                if camera.first_from_camera is None and camera.mount is not None:
                    cameras[index] = camera._replace(first_from_camera=invert(first) @ camera.mount)
        return CalibrationFile(cameras)
    raise VprError(f"{path} is no camera calibration that can be read: {problem}")


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise VprError(f"cannot read {path}: {error.strerror}") from error
    # OpenCV's dialect is not YAML: its first line, its tags, tabs, and no space after a colon.
    text = re.sub(rb"%YAML[: ][0-9.]*|!!opencv-matrix", b"", text).replace(b"\t", b" ")
    text = re.sub(rb"(?m)^( *[\w.]+:)(?=\S)", rb"\1 ", text)
    # An echoed topic is one document for each message.
    documents = (parse_yaml(part, str(path)) for part in re.split(rb"(?m)^---", text, maxsplit=2)[:2])
    return next(filter(None, documents), None)


class _Fields(dict[str, Any]):
    """A mapping whose keys are in lower case."""

    def __init__(self, content: Any) -> None:
        if not isinstance(content, dict):
            raise ValueError("it holds no `key: value` lines")
        super().__init__({str(key).strip().lower(): value for key, value in content.items()})

    def first(self, *keys: str) -> str:
        return next((key for key in keys if key in self), "")

    def text(self, key: str) -> str:
        return str(self.get(key) or "").strip()

    def numbers(self, key: str, *sizes: int) -> np.ndarray:
        value = _Fields(self[key])["data"] if isinstance(self[key], dict) else self[key]
        found = np.array(value, np.float64).ravel()
        if (sizes and len(found) not in sizes) or not np.isfinite(found).all():
            raise ValueError(f"{key} needs {' or '.join(map(str, sizes)) or 'finite'} numbers")
        return found

    def each(self, names: str, prefix: str = "", default: float | None = None) -> tuple[float, ...]:
        keys = (prefix + name for name in names.split())
        return tuple(
            default if default is not None and key not in self else self.numbers(key, 1)[0] for key in keys
        )

    def pose(self, *keys: str) -> np.ndarray | None:
        key = self.first(*keys)
        return as_pose(self.numbers(key, 12, 16).reshape(-1, 4)) if key else None


def _single(fields: _Fields) -> FileCamera:
    """One camera of ROS, OpenCV, EuRoC or Kalibr."""
    lens = (
        "fisheye"
        if fields.text("fisheye_model").lower() in ("1", "true")
        else fields.text("distortion_model")
    )
    key = fields.first("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "d")
    if not key and lens.lower() not in ("", "none"):
        raise KeyError("distortion_coefficients")
    distortion = fields.numbers(key) if key else np.zeros(0)
    if lens_model(lens) == "pinhole" and len(distortion) not in (0, 4, 5, 8, 12, 14):
        raise ValueError(f"{key} needs 4, 5, 8, 12 or 14 numbers")
    if (model := lens_model(name := fields.text("camera_model"))) is None:
        raise ValueError(f"the camera model {name[:40]!r} is unknown")
    own = fields.numbers("xi", 1) if "xi" in fields else np.zeros(0)  # The model's own parameters.
    if "intrinsics" in fields:  # They come first there.
        intrinsics = fields.numbers("intrinsics", {"omni": 5, "double_sphere": 6, "eucm": 6}.get(model, 4))
        own, matrix, size = intrinsics[:-4], camera_matrix(*intrinsics[-4:]), fields.numbers("resolution", 2)
    else:
        matrix = fields.numbers(fields.first("camera_matrix", "k") or "camera_matrix", 9).reshape(3, 3)
        size = np.array(fields.each("width height", "" if "width" in fields else "image_"))
        model = "omni" if len(own) else model
    if model != "pinhole":
        if lens_model(lens) not in ("pinhole", model) and distortion.any():
            raise ValueError(f"{model} with {lens[:40]} distortion is not supported")
        lens, distortion = model, np.append(own, distortion)
    if size.min() < 1:
        raise ValueError("its image size must be above zero")
    info = CameraInfo(make_camera(matrix, distortion, lens), (size[0], size[1]))
    region = _Fields(fields.get("roi") or {}).each("x_offset y_offset width height", default=0)
    info = replace(info, binning=fields.each("x y", "binning_", 1), region=region)
    info = _with_rectification(info, fields, ("projection_matrix", "p"), ("rectification_matrix", "r"))
    mount, inverse = fields.pose("t_bs", "t_imu_cam"), fields.pose("t_cam_imu")
    return FileCamera(info, fields.text("rostopic"), mount if inverse is None else invert(inverse))


def _with_rectification(
    info: CameraInfo, fields: _Fields, p: tuple[str, ...], r: tuple[str, ...]
) -> CameraInfo:
    if key := fields.first(*p):
        info = replace(info, projection=fields.numbers(key, 12).reshape(3, 4))
    return (
        replace(info, rectification=fields.numbers(key, 9).reshape(3, 3))
        if (key := fields.first(*r))
        else info
    )


def _kalibr(fields: _Fields) -> list[FileCamera]:
    cameras: list[FileCamera] = []
    for name in takewhile(fields.__contains__, (f"cam{number}" for number in count())):
        section = _Fields(fields[name])
        camera, from_previous = _single(section), section.pose("t_cn_cnm1")
        if not cameras:
            camera = camera._replace(first_from_camera=np.eye(4))
        elif from_previous is not None and cameras[-1].first_from_camera is not None:
            camera = camera._replace(first_from_camera=cameras[-1].first_from_camera @ invert(from_previous))
        cameras.append(camera)
    return cameras


def _vins(fields: _Fields, folder: Path) -> list[FileCamera]:
    """VINS-Mono's settings hold their camera. VINS-Fusion's name a file for each."""
    has_mount = fields.text("estimate_extrinsic") != "2"  # Then the matrices are placeholders.
    if "model_type" in fields:
        mount = None
        if has_mount and "extrinsicrotation" in fields:
            parts = (
                fields.numbers("extrinsicrotation", 9).reshape(3, 3),
                fields.numbers("extrinsictranslation", 3),
            )
            mount = as_pose(np.column_stack(parts))
        return [FileCamera(_vins_camera(fields), fields.text("image_topic"), mount)]
    return [
        FileCamera(
            _vins_camera(_Fields(_load(folder / str(fields[f"cam{number}_calib"])))),
            fields.text(f"image{number}_topic"),
            fields.pose(f"body_t_cam{number}") if has_mount else None,
        )
        for number in range(2 if fields.text("num_of_cam") == "2" else 1)
    ]


def _vins_camera(fields: _Fields) -> CameraInfo:
    model = lens_model(name := fields.text("model_type"))
    if model not in ("pinhole", "omni", "fisheye"):
        raise ValueError(f"the model {name[:40]!r} is not supported; use PINHOLE, MEI or KANNALA_BRANDT")
    projection = _Fields(fields["projection_parameters"])
    if model == "fisheye":
        pinhole, distortion = projection.each("mu mv u0 v0"), projection.each("k2 k3 k4 k5")
    else:
        pinhole = projection.each("gamma1 gamma2 u0 v0" if model == "omni" else "fx fy cx cy")
        mirror = _Fields(fields["mirror_parameters"]).each("xi") if model == "omni" else ()
        distortion = mirror + _Fields(fields["distortion_parameters"]).each("k1 k2 p1 p2")
    width, height = fields.each("width height", "image_")
    return CameraInfo(make_camera(camera_matrix(*pinhole), distortion, model), (width, height))


def _orb_slam(fields: _Fields) -> CalibrationFile:
    kind = fields.text("camera.type").lower()
    if kind not in ("", "pinhole", "rectified", "kannalabrandt8"):
        raise ValueError(f"Camera.type {kind[:40]!r} is unknown")
    width, height = fields.each("width height", "camera.", 0)

    def camera(prefix: str) -> CameraInfo:
        lens, names = ("fisheye", "k1 k2 k3 k4") if kind == "kannalabrandt8" else ("", "k1 k2 p1 p2 k3")
        distortion = () if kind == "rectified" else fields.each(names, prefix, 0)
        matrix = camera_matrix(*fields.each("fx fy cx cy", prefix))
        return CameraInfo(make_camera(matrix, distortion, lens), (width, height))

    def raw(side: str) -> CameraInfo:
        lens = make_camera(fields.numbers(f"{side}.k", 9).reshape(3, 3), fields.numbers(f"{side}.d"), "")
        return _with_rectification(CameraInfo(lens, (width, height)), fields, (f"{side}.p",), (f"{side}.r",))

    left = camera("camera1." if "camera1.fx" in fields else "camera.")
    first = FileCamera(left, "", fields.pose("imu.t_b_c1", "tbc"), np.eye(4))
    if key := fields.first("rgbd.depthmapfactor", "depthmapfactor"):  # Its baseline is then a fiction.
        return CalibrationFile([first], fields.each(key)[0])
    if "left.k" in fields:
        return CalibrationFile([first._replace(info=raw("left")), FileCamera(raw("right"))])
    if "camera2.fx" in fields and kind != "rectified":
        second = FileCamera(camera("camera2."), first_from_camera=fields.pose("stereo.t_c1_c2", "tlr"))
        return CalibrationFile([first, second])
    baseline = (
        fields.each("stereo.b", default=0)[0]
        or fields.each("camera.bf", default=0)[0] / left.camera.matrix[0, 0]
    )
    return CalibrationFile(
        [first, FileCamera(left, first_from_camera=as_pose([baseline, 0, 0]))][: 1 + bool(baseline)]
    )
