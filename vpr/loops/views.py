"""A keyframe turned or zoomed to look as the map does, and which such views are worth their cost."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.config.loops import LoopSettings
from vpr.encoding.description import Description
from vpr.encoding.encoder import Encoder

SPACING = 22.5  # Degrees. Upright descriptors bear half of this ...
_ZOOM = 1.6  # ... and a change of scale of about 1.3 either way.
PROMISING, BETTER = 0.17, 1.3  # Another view needs this agreement, and this many times the present one's.
_ROLLS = (180, 45, -45, 90, -90, 22.5, -22.5, 135, -135, 157.5, -157.5, 67.5, -67.5, 112.5, -112.5)

# A camera earns trials for each unit of progress: some to go round all views, and some for the likeliest
# when its view breaks off or its match is lost. One that has been seen to turn earns many more, for a while.
_STEADY, _WHEN_TURNING, _SETTLING = 0.15, 20.0, 40.0
_FOR_BREAKS, _SAVED, _SPENT, _AT_ONCE = 0.1, 15.0, 1 / 3, 3
_HINTS, _STEEP = 3, 0.87  # Within 30 degrees of the vertical, gravity says little about the roll.
_LOOKING_AHEAD = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


class View(NamedTuple):
    roll: float = 0.0  # Degrees anticlockwise.
    zoom: float = 1.0


UPRIGHT = View()
ZOOMS = [View(0, _ZOOM), View(0, 1 / _ZOOM)]


def all_views(settings: LoopSettings) -> list[View]:
    """Besides the upright one, the likeliest first."""
    rolls = [View(roll) for roll in _ROLLS if abs(roll) <= settings.max_roll]
    return [*rolls[:3], *(ZOOMS if settings.zoom else []), *rolls[3:]]


def describe_view(
    encoder: Encoder, working: np.ndarray, upright: Description, view: View, on_trial: bool = False
) -> Description:
    """`on_trial` spares a network's pass: only the dense landmarks are then of that view."""
    assert upright.landmarks
    image, hidden = _warp(working, np.asarray(upright.landmarks.grid.any(axis=2)), view)
    return encoder.describe_part(image, hidden, upright if on_trial and encoder.runs_network else None)


def reachable(view: View) -> float:
    """The agreement that a view can reach: zoomed out, it fills only part of the grid."""
    return min(view.zoom, 1.0)


def _warp(image: np.ndarray, visible: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray]:
    """The image in that view, and which of its cells to hide. `visible` has the landmarks' grid."""
    sideways = 45 < abs(view.roll) < 135

    def warped(plane: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        size = np.array(plane.shape[1::-1])
        canvas = size[::-1] if sideways else size
        matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), view.roll, view.zoom)
        matrix[:, 2] += (canvas - size) / 2
        return cv2.warpAffine(plane, matrix, canvas.tolist(), flags=interpolation, borderMode=border)

    hidden = warped(visible.astype(np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) == 0
    return warped(image, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE), hidden


def twist(pose: np.ndarray | None, camera: Camera | None) -> int | None:
    """The camera's turn about its axis, in `SPACING`s: from gravity or, looking down, from the y axis."""
    if pose is None:
        return None
    mount = camera.body_from_camera if camera else None
    axes = pose[:3, :3] @ (_LOOKING_AHEAD if mount is None else mount[:3, :3])
    across, down, _ = -axes[2] if abs(axes[2, 2]) < _STEEP else -axes[1]
    return round(math.degrees(math.atan2(across, down)) / SPACING)


class ViewSearch:
    """`view` is the one that last lined the camera up with the map."""

    def __init__(self, settings: LoopSettings, twists: Counter[int]) -> None:
        """`twists` counts the keyframes of all the body's cameras by their `twist`."""
        self._views, self._max_roll, self._twists = all_views(settings), settings.max_roll, twists
        self.view = self._proven = UPRIGHT
        self._round, self._urgent = cycle(self._views), iter(self._views[:0])
        self._changes = cycle([View(0, 1 / _ZOOM), View(0, _ZOOM), View(SPACING), View(-SPACING)])
        self._steady, self._saved, self._turning = 0.0, _SAVED, 0.0
        self._twist: int | None = None

    def advance(self, step: float, twist: int | None) -> None:
        self._twist = twist
        if twist is not None:
            self._twists[twist] += 1
        self._turning *= math.exp(-step / _SETTLING)
        self._steady = min(
            self._steady + (_STEADY + _WHEN_TURNING * self._turning) * step,
            1 + len(self._views) * self._turning,
        )
        self._saved = min(self._saved + _FOR_BREAKS * step, _SAVED)

    def trials(self, is_sudden: bool, is_following: bool) -> list[View]:
        """For a keyframe that is not clearly recognised. `is_sudden`: its view or match has broken off."""
        urgent = list(islice(self._urgent, _AT_ONCE))
        if is_sudden and not urgent and self._saved >= 1:
            count = math.ceil(_SPENT * self._saved)
            self._saved, self._urgent = self._saved - count, iter(self._views[:count])
            urgent = list(islice(self._urgent, _AT_ONCE))
        count = int(self._steady)
        self._steady -= count
        steady = list(islice(self._round, count))
        if is_following and count == 1:  # A faint match may be a clear one in a view close by.
            roll, zoom = next(self._changes)
            close = View(180 - (180 - self.view.roll - roll) % 360, self.view.zoom * zoom)
            steady = [close] if close in self._views else steady
        views = dict.fromkeys([UPRIGHT, self._proven, *self._hinted(), *urgent, *steady])
        return [view for view in views if view != self.view]

    def _hinted(self) -> Iterator[View]:
        """The rolls that turn this keyframe to stand as most earlier ones did, or level."""
        if self._twist is not None:
            for usual in [0, *(twist for twist, _ in self._twists.most_common(_HINTS))]:
                roll = 180 - (180 + SPACING * (self._twist - usual)) % 360
                if SPACING < abs(roll) <= self._max_roll:
                    yield View(roll)

    def prove(self) -> None:
        """The present view has closed a loop, or lined up clearly."""
        if abs((self.view.roll - self._proven.roll + 180) % 360 - 180) > SPACING:
            self._turning = 1.0
        self._proven, self._urgent = self.view, iter(())
