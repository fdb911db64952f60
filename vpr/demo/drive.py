"""A robot's drive through the town: its frames, and the truth that they are measured against."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.demo.town import build_town
from vpr.frame import Frame
from vpr.geometry import GpsFix, as_pose, camera_matrix, earth_centred

SPEED = 3.0  # Metres a second.
START = 1_700_000_000.0  # The first stamp.
BASELINE = 0.3
GPS_SIGMA = 2.5
_ORIGIN = (47.0, 8.0, 400.0)  # Latitude, longitude and altitude of the town's south-west corner.
_BODY_FROM_CAMERA = as_pose([0.4, 0, 1.5, -0.5, 0.5, -0.5, 0.5])
STEP = 0.05  # Metres. Paths and their errors are made on this grid, so that the frame rate changes neither.


class Drive:
    """A sequence of `Frame`s, each rendered when asked for. Day turns to dusk during the first lap.

    `truth` holds the body's exact poses (N x 4 x 4) and `odometry` the drifting ones that the frames carry;
    both start at the same pose. `travelled` is the distance along the road, which repeats every `lap_length`.
    """

    def __init__(
        self,
        rate: float = 4.0,
        size: tuple[int, int] = (480, 360),
        laps: float = 1.5,
        seed: int = 0,
        depth: bool = True,
        stereo: bool = False,
    ) -> None:
        self._town, self._size, self._seed, self._with_depth = build_town(seed), size, seed, depth
        self.lap_length = float(np.linalg.norm(np.diff(self._town.road, axis=0), axis=1).sum())
        seconds = np.arange(max(1, math.ceil(laps * self.lap_length / SPEED * rate))) / rate
        self.stamps, self.travelled = START + seconds, SPEED * seconds

        grid = np.arange(0, self.travelled[-1] + 3 * STEP, STEP)
        path = self._path(grid)
        drifted = dead_reckoned(path, np.random.default_rng([seed, 1]))
        self.truth, self.odometry = (
            level_poses(sampled(line, grid, self.travelled)) for line in (path, drifted)
        )
        self._fixes = _fixes(self.truth[:, :3, 3], seconds, np.random.default_rng([seed, 2]))

        focal = 0.6 * size[0]  # 80 degrees across.
        matrix = camera_matrix(focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)
        self.camera = Camera(
            matrix,
            body_from_camera=_BODY_FROM_CAMERA,
            right=Camera(matrix) if stereo else None,
            left_from_right=as_pose([BASELINE, 0, 0]) if stereo else None,
        )
        noise = np.random.default_rng([seed, 3]).normal(0, 1.5, 2 * size[0] * size[1] * 3)
        self._noise = noise.round().astype(np.int8)

    def _path(self, grid: np.ndarray) -> np.ndarray:
        """x, y and heading along a line that weaves about the road's centre, differently on every lap."""
        road = self._town.road
        centre = sampled(road, np.linspace(0, self.lap_length, len(road)), grid % self.lap_length)
        heading = headings(centre)
        lap = grid / self.lap_length
        aside = 0.35 * np.cos(np.pi * lap) + 0.3 * np.sin(9 * np.pi * lap)
        line = centre + aside[:, None] * np.column_stack([-np.sin(heading), np.cos(heading)])
        return np.column_stack([line, headings(line)])

    def __len__(self) -> int:
        return len(self.stamps)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        dusk = min(1.0, self.travelled[index] / self.lap_length)
        rng = np.random.default_rng([self._seed, 4, index])
        image, depth = self.view(self.truth[index], dusk)
        latitude, longitude, altitude = self._fixes[index].tolist()
        right = None
        if self.camera.right:
            right = self._noisy(self.view(self.truth[index] @ as_pose([0, -BASELINE, 0]), dusk)[0], rng)
        return Frame(
            self._noisy(image, rng),
            stamp=float(self.stamps[index]),
            id=index,
            pose=self.odometry[index],
            gps=GpsFix(latitude, longitude, altitude, GPS_SIGMA, 2 * GPS_SIGMA),
            depth=depth if self._with_depth else None,
            right=right,
            camera=self.camera,
        )

    def view(self, body: np.ndarray, dusk: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The noiseless image and depth (0 in the sky) from any level pose of the body."""
        position, heading = (body @ _BODY_FROM_CAMERA)[:3, 3], math.atan2(body[1, 0], body[0, 0])
        return self._town.view(position, heading, self._size, self.camera.matrix[0, 0], dusk)

    def _noisy(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        start = rng.integers(image.size)
        return cv2.add(image, self._noise[start : start + image.size].reshape(image.shape), dtype=cv2.CV_8U)


def sampled(line: np.ndarray, grid: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(at, grid, axis) for axis in line.T])


def headings(line: np.ndarray) -> np.ndarray:
    """Taken over half a metre, which hides the joints of the road's centre line."""
    ahead = np.pad(line, ((5, 5), (0, 0)), "edge")
    east, north = (ahead[10:] - ahead[:-10]).T
    return np.unwrap(np.arctan2(north, east))


def level_poses(path: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(path), 1, 1))
    cos, sin = np.cos(path[:, 2]), np.sin(path[:, 2])
    poses[:, 0, 0], poses[:, 0, 1], poses[:, 1, 0], poses[:, 1, 1] = cos, -sin, sin, cos
    poses[:, :2, 3] = path[:, :2]
    return poses


def dead_reckoned(path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dead reckoning with a gyro bias of 0.07 degrees a metre, wheels 0.3% too large, and noise on both."""
    noise = math.sqrt(STEP) * rng.standard_normal((len(path) - 1, 2))
    turned = np.cumsum(math.radians(0.07) * STEP + 0.001 * noise[:, 0])
    steps = np.diff(path[:, 0] + 1j * path[:, 1]) * (1.003 + 0.005 * noise[:, 1] / STEP) * np.exp(1j * turned)
    moved = np.cumsum(steps)
    return np.vstack(
        [path[0], np.column_stack([path[0, 0] + moved.real, path[0, 1] + moved.imag, path[1:, 2] + turned])]
    )


def _fixes(positions: np.ndarray, seconds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Latitude, longitude and altitude, with an error that wanders as a receiver's does."""
    knots = np.arange(0, seconds[-1] + 4, 4.0)
    error = sampled(rng.standard_normal((len(knots), 3)), knots, seconds) * GPS_SIGMA * (1, 1, 2)
    east, north, up = (positions + error).T
    latitude, longitude, altitude = _ORIGIN
    nearby = earth_centred([latitude + 1e-3, latitude], [longitude, longitude + 1e-3])
    per_degree = 1e3 * np.linalg.norm(nearby - earth_centred(latitude, longitude), axis=1)
    return np.column_stack(
        [latitude + north / per_degree[0], longitude + east / per_degree[1], altitude + up]
    )
