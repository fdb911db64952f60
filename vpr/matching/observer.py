"""One camera, followed from keyframe to keyframe."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from vpr.config.metric import MetricSettings
from vpr.frame import Frame
from vpr.geometry import invert
from vpr.matching import triangulation, views
from vpr.matching.calibration_check import CalibrationCheck
from vpr.matching.features import Features
from vpr.matching.stored import PlaceCalibration
from vpr.matching.triangulation import Neighbour


@dataclass(frozen=True, eq=False, slots=True)
class Observation:
    """A keyframe's features, and what holds for them."""

    stated: Features  # With the depths that the frame states.
    features: Features | None  # With those that can be trusted; None if the intrinsics cannot.
    objection: str
    calibration: PlaceCalibration
    check: CalibrationCheck
    earlier: tuple[tuple[Features, np.ndarray], ...]  # The last keyframes and their poses, newest first.

    def triangulated(self, pose: np.ndarray | None) -> Features | None:
        """The features with depths from the earlier keyframes, given the frame's own pose."""
        mount, noise = self.calibration.mount, self.calibration.odometry_noise
        if self.features is None or pose is None or noise is None:
            return None
        lever = np.eye(4) if mount is None else mount
        origin, count = invert(pose @ lever), 3 if mount is None else 2
        side = (
            Neighbour(features, origin @ then @ lever, math.nan, noise)
            for features, then in triangulation.doubling(self.earlier)
        )
        chosen = triangulation.choose(self.features, side, count)
        depths = triangulation.triangulate(self.features, chosen, mount is not None, quick=False)
        return depths and self.features.with_depths(depths)


def find_features(frame: Frame) -> Features:
    assert frame.camera
    return Features.of(
        views.undistorted(*views.reduced(frame.image, frame.camera, views.reduction(frame.image)))
    )


class Observer:
    def __init__(self, settings: MetricSettings) -> None:
        self.check = CalibrationCheck(settings)
        self._earlier: deque[tuple[Features, np.ndarray]] = deque(maxlen=triangulation.REACH)

    def observe(self, frame: Frame, flat: Features) -> Observation:
        stated, earlier = self.check.measure_range(frame, flat), tuple(self._earlier)
        self.check.observe(frame, stated)
        if frame.pose is not None:
            self._earlier.appendleft((flat, frame.pose))
        verdict = self.check.verdict(frame, stated)
        return Observation(stated, *verdict, self.check.calibration(frame), self.check, earlier)

    def reset(self) -> None:
        self._earlier.clear()
