"""A small town around one closed road. World axes: x east, y north, z up, in metres."""

import math
from functools import lru_cache
from itertools import pairwise, product

import cv2
import numpy as np

from vpr.demo import raycast, textures

_PLOT = 9.0  # The side of one square of the town plan.
_CORNERS = np.array([(1, 1), (8, 1), (8, 4), (5, 4), (5, 6), (1, 6), (1, 1)])  # The road, in squares.
_SPACING = 0.25  # Between the points of the road's centre line.
_FINE, _COARSE, _GROUND = 36, 16, 20  # Texels a metre: on walls by the road, on the others, on the ground.

# By day, then at dusk: the BGR gain of the light, and the sky overhead and at the horizon.
_LIGHT = np.array([(1.0, 1.03, 1.05), (0.52, 0.55, 0.72)])
_ZENITH = np.array([(225, 165, 105), (120, 70, 60)])
_HORIZON = np.array([(245, 230, 210), (105, 150, 235)])
_LAMPS = np.array([0.45, 0.85, 1.0])


class Town:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.road = _centre_line()
        self._extent = (_CORNERS.max(axis=0) + 2) * _PLOT
        self._pictures = [textures.ground(self._extent, self.road, _GROUND, rng)]
        self._rows: list[tuple[float, ...]] = []
        self._build_houses(rng)
        self._build_pillars(rng)
        self._walls = np.array(self._rows)
        self._texels, self._levels = _reduce(self._pictures)
        self._pictures.clear()

    def _build_houses(self, rng: np.random.Generator) -> None:
        road = {(int(x), int(y)) for x, y in _outline(1.0) / _PLOT}
        beside = {(x + dx, y + dy) for x, y in road for dx, dy in product((-1, 0, 1), repeat=2)} - road
        for x, y in sorted(beside):
            # South, east, north, west: the order in which the walls go round.
            fronts = np.array([(x + dx, y + dy) in road for dx, dy in ((0, -1), (1, 0), (0, 1), (-1, 0))])
            south, east, north, west = fronts * rng.uniform(0, 2.2, 4)
            low, high = (
                np.array([x, y]) * _PLOT + (west, south),
                np.array([x + 1, y + 1]) * _PLOT - (east, north),
            )
            height, colour = rng.uniform(4.2, 13), textures.plaster(rng)
            for (start, end), front in zip(_sides(low, high), fronts, strict=True):
                density = _FINE if front else _COARSE
                picture = textures.facade(math.dist(start, end), height, density, colour, rng)
                self._add_wall(start, end, height, picture)

    def _build_pillars(self, rng: np.random.Generator) -> None:
        for index in rng.choice(len(self.road) // 24, 16, replace=False) * 24:
            ahead = (self.road[index + 1] - self.road[index]) / _SPACING
            centre = self.road[index] + rng.choice([-3.7, 3.7]) * np.array([-ahead[1], ahead[0]])
            half, height = rng.uniform(0.3, 0.55), rng.uniform(2.2, 3.4)
            for start, end in _sides(centre - half, centre + half):
                self._add_wall(start, end, height, textures.pillar(2 * half, height, _FINE, rng))

    def _add_wall(self, start: np.ndarray, end: np.ndarray, height: float, picture: np.ndarray) -> None:
        self._rows.append((*start, *(end - start), height, 1.0, len(self._pictures)))
        self._pictures.append(picture)

    def view(
        self, position: np.ndarray, heading: float, size: tuple[int, int], focal: float, dusk: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A level camera's BGR image and its depth, 0 in the sky. `dusk` goes from 0 (day) to 1."""
        walls = self._walls - (*position[:2], 0, 0, 0, 0, 0)
        start, edge, ahead = walls[:, :2], walls[:, 2:4], (math.cos(heading), math.sin(heading))
        outward = edge[:, ::-1] * (1, -1) / np.linalg.norm(edge, axis=1, keepdims=True)
        sun = -1.0 - 2.0 * dusk  # From the south-east round to the west.
        walls[:, 5] = 0.86 + 0.2 * outward @ (math.cos(sun), math.sin(sun))
        visible = ((start * outward).sum(axis=1) < 0) & (
            np.maximum(start @ ahead, (start + edge) @ ahead) > 0
        )

        hour = np.array([1 - dusk, dusk])
        rise = np.clip(1 - 2 * np.arange(size[1]) / size[1], 0, 1)
        sky = (np.outer(hour @ _ZENITH, rise) + np.outer(hour @ _HORIZON, 1 - rise)).astype(np.float32)
        light = np.concatenate([hour @ _LIGHT, dusk**2 * _LAMPS])
        image, depth = np.empty((*size, 3), np.uint8), np.empty(size, np.float32)
        eye = np.array([*position, heading])
        raycast.draw(
            walls[visible], self._texels, self._levels, self._extent, eye, focal, light, sky, image, depth
        )
        return cv2.transpose(image), cv2.transpose(depth)


@lru_cache(maxsize=1)
def build_town(seed: int) -> Town:
    return Town(seed)


def _sides(low: np.ndarray, high: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(pairwise(np.array([low, (high[0], low[1]), high, (low[0], high[1]), low])))


def _resample(line: np.ndarray, spacing: float) -> np.ndarray:
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    stops = np.linspace(0, along[-1], round(along[-1] / spacing) + 1)
    return np.column_stack([np.interp(stops, along, axis) for axis in line.T])


def _outline(spacing: float) -> np.ndarray:
    return _resample((_CORNERS + 0.5) * _PLOT, spacing)


def _centre_line() -> np.ndarray:
    """The road with its corners rounded. It starts on the first straight, and its ends meet."""
    points = np.roll(_outline(_SPACING)[:-1], -48, axis=0)
    window = np.hanning(61)
    padded = np.pad(points, ((30, 31), (0, 0)), "wrap")
    return _resample(
        np.column_stack([np.convolve(axis, window / window.sum(), "valid") for axis in padded.T]), _SPACING
    )


def _reduce(pictures: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Every picture at every reduction, in one array, and the table that `raycast.draw` finds them by."""
    levels = np.zeros((len(pictures), raycast.LEVELS, raycast.LEVELS, 3), np.int64)
    parts, start = [], 0
    for index, picture in enumerate(pictures):
        for across in range(raycast.LEVELS):
            reduced = picture
            for up in range(raycast.LEVELS):
                if index or across == up:  # The ground is seen from every side, so it is reduced evenly.
                    levels[index, across, up] = start, *reduced.shape[:2]
                    parts.append(reduced.view(np.uint32).ravel())
                    start += len(parts[-1])
                reduced = cv2.resize(reduced, (max(2, reduced.shape[1] // 2), reduced.shape[0]))
            picture = cv2.resize(picture, (picture.shape[1], max(2, picture.shape[0] // 2)))
    return np.concatenate(parts), levels
