"""A keyframe turned or zoomed to look as the map does, and which such views are worth their cost."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from vpr.config.loops import LoopSettings

SPACING = 22.5  # Degrees. Upright descriptors bear half of this ...
_ZOOM = 1.6  # ... and a change of scale of about 1.3 either way.
_ROLLS = (180, 45, -45, 90, -90, 22.5, -22.5, 135, -135, 157.5, -157.5, 67.5, -67.5, 112.5, -112.5)

# A camera earns trials as it moves, and saves some for when its view breaks off or its match is lost.
_EARNED, _SAVED, _BURST, _AT_ONCE = 0.15, 12.0, 6, 3
# One that has been seen to turn earns enough to try every view, and this fades over so much progress.
_EARNED_WHEN_TURNING, _SETTLING = 20.0, 30.0


class View(NamedTuple):
    roll: float = 0.0  # Degrees anticlockwise.
    zoom: float = 1.0


UPRIGHT = View()


def warp(image: np.ndarray, visible: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray]:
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


class ViewSearch:
    """`view` is the one that last lined the camera up with the map."""

    def __init__(self, settings: LoopSettings) -> None:
        rolls = [View(roll) for roll in _ROLLS if abs(roll) <= settings.max_roll]
        zooms = [View(0, _ZOOM), View(0, 1 / _ZOOM)] if settings.zoom else []
        self._views = [*rolls[:3], *zooms, *rolls[3:]]
        self.view = self._last_loop = UPRIGHT
        self._credit, self._turning, self._urgent, self._next = _SAVED, 0.0, 0, 0

    def advance(self, step: float) -> None:
        self._turning *= math.exp(-step / _SETTLING)
        earned = _EARNED + _EARNED_WHEN_TURNING * self._turning
        self._credit = min(self._credit + earned * step, _SAVED + 1 + len(self._views) * self._turning)

    def trials(self, is_sudden: bool) -> Iterator[View]:
        """For a keyframe that is not recognised. `is_sudden`: the view or the match has just broken off."""
        if self.view != UPRIGHT:
            yield UPRIGHT  # It costs no second encoding.
        if is_sudden and not self._urgent and self._credit >= _BURST:
            self._urgent, self._next = _BURST, 0
        spare = int(self._credit - _SAVED * (1 - self._turning))
        count = min(max(min(self._urgent, _AT_ONCE), spare), len(self._views))
        self._urgent = max(0, self._urgent - _AT_ONCE)
        for _ in range(count):
            view, self._next = self._views[self._next], (self._next + 1) % len(self._views)
            if view != self.view:
                self._credit -= 1
                yield view

    def confirm(self) -> None:
        """The present view has closed a loop."""
        if abs((self.view.roll - self._last_loop.roll + 180) % 360 - 180) > SPACING:
            self._turning = 1.0
        self._last_loop, self._urgent = self.view, 0
