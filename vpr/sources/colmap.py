"""A COLMAP model, as text or binary: images with the poses and calibrations that it found for them."""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vpr.camera import COEFFICIENTS, Camera, LensModel
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame, same_aspect
from vpr.geometry import as_pose, camera_matrix, invert
from vpr.sources.folder import FileSource
from vpr.sources.geotags import photo_position
from vpr.sources.images import in_natural_order, read_image


class _Model(NamedTuple):
    name: str
    focal_lengths: int
    coefficients: int
    lens: LensModel | None = None  # As `Camera` names it, with the coefficients in the same order.


# By COLMAP's number for each.
_MODELS = [
    _Model("SIMPLE_PINHOLE", 1, 0, "pinhole"),
    _Model("PINHOLE", 2, 0, "pinhole"),
    _Model("SIMPLE_RADIAL", 1, 1, "pinhole"),
    _Model("RADIAL", 1, 2, "pinhole"),
    _Model("OPENCV", 2, 4, "pinhole"),
    _Model("OPENCV_FISHEYE", 2, 4, "fisheye"),
    _Model("FULL_OPENCV", 2, 8, "pinhole"),
    _Model("FOV", 2, 1, "fov"),
    _Model("SIMPLE_RADIAL_FISHEYE", 1, 1, "fisheye"),
    _Model("RADIAL_FISHEYE", 1, 2, "fisheye"),
    _Model("THIN_PRISM_FISHEYE", 2, 8),
    _Model("RAD_TAN_THIN_PRISM_FISHEYE", 2, 12),
    _Model("SIMPLE_DIVISION", 1, 1),
    _Model("DIVISION", 2, 1),
    _Model("SIMPLE_FISHEYE", 1, 0, "fisheye"),
    _Model("FISHEYE", 2, 0, "fisheye"),
    _Model("EUCM", 2, 2, "eucm"),
    _Model("EQUIRECTANGULAR", 0, 0),
]


class _Lens(NamedTuple):
    model: str
    shape: tuple[int, int]
    parameters: tuple[float, ...]


class _View(NamedTuple):
    camera_from_world: tuple[float, ...]  # qw qx qy qz x y z
    camera: int
    name: str


def find_models(path: Path) -> list[Path]:
    """The files of images of the models in a project's folder, or of the model whose folder this is."""
    for folders in ([path], [path / "sparse"], sorted(path.glob("sparse/*"))):
        pairs = ([folder / f"images.{kind}" for kind in ("bin", "txt")] for folder in folders)
        whole = (
            [file for file in pair if file.is_file() and file.with_stem("cameras").is_file()]
            for pair in pairs
        )
        if found := [files[0] for files in whole if files]:
            return found
    return []


class ColmapSource(FileSource):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        model, *others = find_models(path)
        if others:
            raise VprError(
                f"{path} holds several COLMAP models, each in a frame of its own; give one, as {model.parent}"
            )
        try:
            self._lenses, views = _read_binary(model) if model.suffix == ".bin" else _read_text(model)
            self._views = {view.name: view for view in views}
            self._poses = {name: _world_from_camera(view) for name, view in self._views.items()}
            used = {self._lenses[view.camera] for view in views}
            unread = {lens.model for lens in used if _camera(lens, lens.shape) is None}
        except (ValueError, LookupError, ArithmeticError, OSError, struct.error, VprError) as error:
            raise VprError(
                f"the COLMAP model in {model.parent} is damaged or too new; export it again"
            ) from error
        if not views:
            raise VprError(f"the COLMAP model in {model.parent} has no registered images")
        self._names = in_natural_order({name: name.rpartition(".")[0] for name in self._views})
        folder = settings.images or _image_folder(model.parent, self._names)
        self.list_files([folder / name.replace("\\", "/") for name in self._names], None)
        self.note("COLMAP's poses are taken as metres with z up; `colmap model_aligner` makes them so.")
        if unread:
            self.note(f"{min(unread)} cameras are used uncalibrated; run `colmap image_undistorter` first.")

    def name_of(self, index: int) -> str:
        return self._names[index]

    def pose_of(self, index: int) -> np.ndarray:
        return self._poses[self._names[index]]

    def read(self, index: int) -> Frame:
        # COLMAP's poses and calibrations are for the pixels as they are stored.
        image = read_image(self.paths[index], upright=False)
        lens, camera = self._lenses[self._views[self._names[index]].camera], None
        if same_aspect(lens.shape, image.shape):
            camera = _camera(lens, image.shape)
        else:
            self.note("Images of another shape than their COLMAP camera's are used uncalibrated.")
        gps = photo_position(self.paths[index])
        return Frame(image, pose=self.pose_of(index), gps=gps, camera=camera, name=self.name_of(index))


def _world_from_camera(view: _View) -> np.ndarray:
    w, *numbers = view.camera_from_world
    return invert(as_pose([*numbers[3:], *numbers[:3], w]))


def _camera(lens: _Lens, shape: tuple[int, ...]) -> Camera | None:
    """For images of this shape, which may have been resized."""
    model = next((model for model in _MODELS if model.name == lens.model), None)
    if model is None or model.lens is None:
        return None
    focal, (cx, cy, *distortion) = np.split(np.array(lens.parameters), [model.focal_lengths])
    down, across = shape[0] / lens.shape[0], shape[1] / lens.shape[1]
    # COLMAP puts the centre of the first pixel at 0.5, and OpenCV at 0.
    matrix = camera_matrix(focal[0] * across, focal[-1] * down, cx * across - 0.5, cy * down - 0.5)
    padding = [0.0] * (min(4, COEFFICIENTS[model.lens]) - len(distortion))
    return Camera(matrix, np.array(distortion + padding), model.lens, np.eye(4))


def _image_folder(model: Path, names: list[str]) -> Path:
    samples = [name.replace("\\", "/") for name in names[:: len(names) // 8 + 1]]
    for root in (model, *model.resolve().parents[:2]):
        for folder in (root / "images", root):
            if any((folder / name).is_file() for name in samples):
                return folder
    raise VprError(
        f"the images of the COLMAP model in {model} are not found; set source.images to their folder"
    )


def _read_text(images: Path) -> tuple[dict[int, _Lens], list[_View]]:
    lenses, views = {}, []
    with images.with_stem("cameras").open(encoding="utf-8-sig") as file:
        for line in filter(_has_data, file):
            key, model, width, height, *parameters = line.split()
            lenses[int(key)] = _Lens(model, (int(height), int(width)), tuple(map(float, parameters)))
    with images.open(encoding="utf-8-sig") as file:
        for line in filter(_has_data, file):
            # A line of keypoints follows each image, but editors and exporters drop it where it is empty.
            if not line.split()[-1].lstrip("-").isdigit():
                _, *pose, camera, name = line.split(None, 9)
                views.append(_View(tuple(map(float, pose)), int(camera), name.strip()))
    return lenses, views


def _has_data(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _read_binary(images: Path) -> tuple[dict[int, _Lens], list[_View]]:
    lenses, views = {}, []
    with images.with_stem("cameras").open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            key, number, width, height = _unpack(file, "IIQQ")
            model = _MODELS[number]
            parameters = _unpack(file, f"{model.focal_lengths + 2 + model.coefficients}d")
            lenses[key] = _Lens(model.name, (height, width), parameters)
    with images.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            _, *pose, camera = _unpack(file, "I7dI")
            name = bytes(iter(lambda: _unpack(file, "B")[0], 0))
            views.append(_View(tuple(pose), camera, os.fsdecode(name)))
            file.seek(24 * _unpack(file, "Q")[0], os.SEEK_CUR)  # Its keypoints.
    return lenses, views


def _unpack(file: BinaryIO, layout: str) -> tuple:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))
