"""Up a street of the town and back down it, with any level cameras."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.demo.drive import SPEED, START, STEP, dead_reckoned, headings, level_poses, sampled
from vpr.demo.town import Town, build_town
from vpr.frame import Frame
from vpr.geometry import as_pose, camera_matrix

_AHEAD = as_pose([0.4, 0, 1.5, -0.5, 0.5, -0.5, 0.5])
_ASIDE = 0.6  # Metres to the right of the road's centre.
_FACE_HEIGHT = 1.5  # In widths. A wide image repeats the rim of the faces beyond that.


def mount(heading: float = 0.0) -> np.ndarray:
    """Of a level camera that looks this many degrees to the left."""
    return level_poses(np.array([[0, 0, math.radians(heading)]]))[0] @ _AHEAD


def pinhole(heading: float = 0.0, size: tuple[int, int] = (320, 240)) -> Camera:
    matrix = camera_matrix(0.6 * size[0], 0.6 * size[0], (size[0] - 1) / 2, (size[1] - 1) / 2)
    return Camera(matrix, body_from_camera=mount(heading))


class ReturnTrip:
    """Frames of each camera in turn, by day and back at nightfall. `truth` has a row for each stamp.

    A camera is a centred pinhole, an equirectangular one or a fisheye without distortion.
    """

    def __init__(
        self, cameras: Mapping[str, Camera], metres: float = 60.0, rate: float = 3.0, seed: int = 0
    ) -> None:
        self._town, self._cameras = build_town(seed), cameras
        road = self._town.road
        along = np.concatenate([[0], np.linalg.norm(np.diff(road, axis=0), axis=1).cumsum()])
        centre = sampled(road, along, np.arange(0, metres, STEP)) @ (1, 1j)
        right = -1j * np.exp(1j * headings(np.column_stack([centre.real, centre.imag])))
        weaving = _ASIDE + 0.3 * np.sin(np.arange(len(centre))[::-1] * STEP / 4)
        turn = centre[-1] + _ASIDE * right[-1] * np.exp(1j * np.arange(STEP, np.pi * _ASIDE, STEP) / _ASIDE)
        points = np.concatenate([centre + weaving * right, turn, (centre - _ASIDE * right)[::-1]])
        line = np.column_stack([points.real, points.imag])
        path, grid = np.column_stack([line, headings(line)]), STEP * np.arange(len(line))
        travelled = np.arange(0, grid[-1], SPEED / rate)
        self.stamps = START + travelled / SPEED
        self.truth, self.odometry = (
            level_poses(sampled(one, grid, travelled))
            for one in (path, dead_reckoned(path, np.random.default_rng([seed, 1])))
        )

    def __iter__(self) -> Iterator[Frame]:
        for index, stamp in enumerate(self.stamps.tolist()):
            for name, camera in self._cameras.items():
                image = render(self._town, camera, self.truth[index], 0.5 * index / len(self.stamps))[0]
                yield Frame(image, stamp, pose=self.odometry[index], camera=camera, sensor=name)


def render(town: Town, camera: Camera, body: np.ndarray, dusk: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The image and its depths, which are along the rays for a wide camera."""
    pose, focal = body @ camera.body_from_camera, camera.matrix[0, 0]
    width, height = (round(2 * centre + 1) for centre in camera.matrix[:2, 2])
    position, heading = pose[:3, 3], math.atan2(pose[1, 2], pose[0, 2])
    if camera.model == "pinhole":
        return town.view(position, heading, (width, height), focal, dusk)
    size, pixels, lengths = _from_faces(camera.model == "fisheye", focal, width, height)
    faces = (town.view(position, heading - side * math.pi / 2, size, focal, dusk) for side in range(4))
    images, depths = map(np.hstack, zip(*faces, strict=True))
    return (
        cv2.remap(images, *pixels, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
        lengths * cv2.remap(depths, *pixels, cv2.INTER_NEAREST),
    )


@lru_cache(maxsize=2)
def _from_faces(
    is_fisheye: bool, focal: float, width: int, height: int
) -> tuple[tuple[int, int], tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The size of four pinhole images all round, each pixel's place among them, and its ray's length."""
    across, down = np.meshgrid(*((np.arange(side) - (side - 1) / 2) / focal for side in (width, height)))
    if is_fisheye:
        angle = np.hypot(across, down)
        x, y = across * np.sinc(angle / np.pi), down * np.sinc(angle / np.pi)
        across, down = np.arctan2(x, np.cos(angle)), np.arcsin(y)
    face = np.round(across / (np.pi / 2))
    x = np.tan(across - face * np.pi / 2)
    y = np.tan(down) * np.hypot(1, x)
    size = round(2 * focal) + 4, round(2 * focal * _FACE_HEIGHT)
    columns, rows = face % 4 * size[0] + focal * x + (size[0] - 1) / 2, focal * y + (size[1] - 1) / 2
    pixels = columns.astype(np.float32), rows.clip(-1, size[1]).astype(np.float32)
    return size, pixels, np.sqrt(1 + x * x + y * y).astype(np.float32)
