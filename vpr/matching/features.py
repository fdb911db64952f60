"""A frame as the pose estimators need it: its keypoints in an ideal camera, and their depths."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vpr.features.keypoints import LEVELS, STEP, Keypoints, find_keypoints
from vpr.matching.views import CalibratedImage

_SIGMAS = np.hypot(0.3 * STEP ** np.arange(LEVELS + 1), 0.4)  # Pixels, for a keypoint of each level.
_NEAR = 3  # Sigmas from the horizon.


def near(rows: np.ndarray) -> np.ndarray:
    """Which rows of `Features.table` are measurably nearer than the horizon."""
    return rows[:, 3] * rows[:, 4] > _NEAR


class Depths(NamedTuple):
    """Inverse depths, which stay well behaved out to the horizon."""

    inverse: np.ndarray
    weights: np.ndarray  # One over each one's sigma; zero where it is unknown.
    shared: np.ndarray  # The 2x2 covariance of the errors that all have alike: a share, and an offset.

    def scaled(self, factor: float) -> "Depths":
        """With all distances multiplied."""
        units = np.array([1, 1 / factor])
        return Depths(self.inverse / factor, self.weights * factor, self.shared * np.outer(units, units))


@dataclass(frozen=True, eq=False)
class Features:
    keypoints: Keypoints
    pinhole: np.ndarray  # fx, fy, cx, cy
    size: tuple[int, int]  # Width and height.
    depths: Depths | None = None

    @classmethod
    def of(cls, view: CalibratedImage) -> "Features":
        keypoints, (height, width) = find_keypoints(view.image), view.image.shape
        pinhole = np.concatenate([view.focal, view.centre])
        return cls(keypoints, pinhole, (width, height))

    def __len__(self) -> int:
        return len(self.keypoints.levels)

    @cached_property
    def table(self) -> np.ndarray:
        """For each keypoint: x and y at z = 1, their sigma, the inverse depth and its weight."""
        table = np.empty((len(self), 5))
        for axis in range(2):
            table[:, axis] = (self.keypoints.pixels[:, axis] - self.pinhole[2 + axis]) / self.pinhole[axis]
        table[:, 2] = (_SIGMAS / self.pinhole[0])[self.keypoints.levels]
        table[:, 3], table[:, 4] = self.depths[:2] if self.depths else (0, 0)
        return table

    @cached_property
    def points(self) -> int:
        """How many keypoints have a useful depth."""
        return int(np.count_nonzero(near(self.table))) if self.depths else 0

    @property
    def extent(self) -> tuple[float, float]:
        """The width and height, as shares of the diagonal."""
        return self.size[0] / math.hypot(*self.size), self.size[1] / math.hypot(*self.size)

    @cached_property
    def spots(self) -> np.ndarray:
        """Rows of x and y, as shares of the diagonal, and of strengths."""
        spots = np.empty((3, len(self)), np.float32)
        spots[:2], spots[2] = self.keypoints.pixels.T / math.hypot(*self.size), self.keypoints.strengths
        return spots

    def with_depths(self, depths: Depths | None) -> "Features":
        return Features(self.keypoints, self.pinhole, self.size, depths)

    def zoomed(self, factor: float) -> "Features":
        """As it would be if the focal length were `factor` times the calibration's."""
        return replace(self, pinhole=self.pinhole * [factor, factor, 1, 1])
