"""From a frame and a stored place to a constraint, or to the reason why there is none."""

import re
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.config.metric import MetricSettings
from vpr.frame import Frame
from vpr.geometry import as_pose, camera_matrix
from vpr.matching.calibration_check import CalibrationCheck
from vpr.matching.constraint import Constraint
from vpr.matching.sight import flat_sight, is_stereo
from vpr.matching.solver import PoseSolver
from vpr.matching.stored import pack_view, unpack_view
from vpr.matching.views import SMALLEST_SIDE, is_too_small


class MetricEstimator:
    """`observe` each keyframe, `estimate` against its candidates, and `count_loop` the one that is taken."""

    def __init__(self, settings: MetricSettings) -> None:
        self.settings, self.check, self._solver = settings, CalibrationCheck(settings), PoseSolver(settings)
        self._tried = False  # Whether the last keyframe has met a place with a stored view.
        self._counts: Counter[str] = Counter()  # Loops by cause, whatever the figures in it ...
        self._causes: dict[str, str] = {}  # ... and its latest wording.

    @property
    def notes(self) -> list[str]:
        counts = ((count, self._causes[kind]) for kind, count in self._counts.most_common())
        lines = [f"{count} {'loop has' if count == 1 else 'loops have'} {cause}." for count, cause in counts]
        return self.check.notes + lines

    def pack(self, frame: Frame) -> bytes | None:
        """What to keep with a place, so that `estimate` can be given it later."""
        if frame.camera is None or not self.settings.enabled:
            return None
        return pack_view(frame.image, frame.camera, 1024 * self.settings.place_kilobytes)

    def observe(self, frame: Frame) -> None:
        self._tried = False
        if not self._unusable(frame):
            self.check.observe(frame)

    def estimate(self, frame: Frame, packed: bytes) -> Constraint | None:
        """The frame's camera in the place's, or None if the geometry does not hold."""
        if frame.camera is None or self._unusable(frame) or (view := unpack_view(packed)) is None:
            return None
        self._tried = True
        query = self.check.verdict(frame).sight
        constraint = self._solver.solve(query, flat_sight(view)) if query else None
        if constraint and constraint.has_scale:
            return replace(constraint, body_from_camera=self.check.mount(frame.camera, constraint.pose))
        return constraint

    def count_loop(self, frame: Frame, constraint: Constraint | None) -> None:
        """Keep, for `notes`, why the loop lacks what it lacks."""
        if not (constraint and constraint.has_scale):
            cause = f"no metric pose: {self._unusable(frame) or self._refusal(frame)}"
        elif (
            frame.camera and frame.camera.body_from_camera is not None and constraint.body_from_camera is None
        ):
            cause = f"no edge between bodies: {self.check.mount_objection}"
        else:
            return
        kind = re.sub(r"[-+.e]*\d[-+.e\d]*", "", cause)
        self._counts[kind] += 1
        self._causes[kind] = cause

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than at the first loop."""
        noise = np.random.default_rng(0).integers(0, 256, (30, 44), np.uint8)
        wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
        matrix = camera_matrix(200, 200, 128, 90)
        camera = Camera(matrix, right=Camera(matrix), left_from_right=as_pose([0.1, 0, 0]))
        frame = Frame(wall[:, :-8], right=wall[:, 8:], camera=camera)
        MetricEstimator(self.settings).estimate(frame, self.pack(frame) or b"")

    def _unusable(self, frame: Frame) -> str:
        if not self.settings.enabled:
            return "metric.enabled is false"
        if frame.camera is None:
            return "the camera has no calibration"
        return f"the images are under {SMALLEST_SIDE} pixels a side" if is_too_small(frame.image) else ""

    def _refusal(self, frame: Frame) -> str:
        if not self._tried:
            return "the matched place was mapped without a calibration"
        sight, objection = self.check.verdict(frame)
        if objection or sight is None:
            return objection
        if frame.depth is None and frame.right is None:
            return "there is neither depth nor a right image"
        if frame.depth is None and not is_stereo(frame):
            return "the right camera has no calibration, or no baseline"
        if sight.points.near.sum() < self.settings.min_inliers:
            return "too few keypoints have a depth"
        return "too few keypoints agree on one, or it is too uncertain"
