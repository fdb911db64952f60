"""Following the geotags from keyframe to keyframe, and noticing when they jump."""

import math
from dataclasses import replace

import numpy as np

from vpr.geometry import GpsFix, ground_distance
from vpr.loops.place_cache import CachedPlace, PlaceNotes

_UNKNOWN_SIGMA = 10.0  # Metres, for a fix without a covariance.
_JUMP_METRES, _JUMP_RATIO = 10.0, 10.0
_STEEP = 0.25  # Drift tilts a path by less than this slope; stairs and lifts, by more.
_HIGHEST_LIFT = 200.0  # Metres between two keyframes. More is a fault of the odometry.
_SUSPECT_KEYFRAMES = 30


def gps_sigma(fix: GpsFix) -> float:
    return fix.sigma if fix.sigma > 0 else _UNKNOWN_SIGMA


class Odometer:
    """`was_reset`: the last keyframe's pose does not relate to the one before it."""

    def __init__(self, last: CachedPlace | None = None) -> None:
        self._pose = last.place.pose if last else None
        self._gps = last.place.gps if last else None
        self._travelled = last.place.travelled if last and last.place.travelled >= 0 else 0.0
        self._notes = last.notes if last else PlaceNotes()
        self._step = self._gps_step = math.inf
        self._suspect_for, self._is_lost, self.was_reset = 0, False, False

    def lose(self) -> None:
        self._is_lost, self._gps = True, None

    def advance(
        self, pose: np.ndarray | None, gps: GpsFix | None, continuous: bool
    ) -> tuple[float, PlaceNotes]:
        """Return the metres travelled, NaN without a pose. `continuous`: the camera saw no jump."""
        self.was_reset = False
        if pose is not None:
            if self._pose is not None:
                self._move(self._pose[:3, 3], pose[:3, 3])
            self._pose, self._is_lost = pose, False
        self._suspect_for = max(0, self._suspect_for - 1)
        if gps is not None:
            if self._gps is not None:
                step = ground_distance(self._gps, gps)
                if continuous and step > 5 * max(self._gps_step, math.hypot(gps_sigma(gps), _JUMP_METRES)):
                    self._suspect_for = _SUSPECT_KEYFRAMES
                elif step:  # A slow receiver repeats its fix.
                    self._gps_step = step
            self._gps = gps
        resets, suspect = self._notes.odometry_resets + self.was_reset, self._suspect_for > 0
        self._notes = replace(self._notes, gps_suspect=suspect, odometry_resets=resets)
        return math.nan if pose is None else self._travelled, self._notes

    def _move(self, start: np.ndarray, end: np.ndarray) -> None:
        notes, step, rise = self._notes, math.dist(start, end), float(end[2] - start[2])
        longest = max(_JUMP_METRES, _JUMP_RATIO * self._step)
        restarted = step > longest and np.linalg.norm(end) < 1
        if self._is_lost or restarted or abs(rise) > _HIGHEST_LIFT:
            self.was_reset, self._notes = True, replace(notes, origins=notes.origins + 1)
            return
        if abs(rise) > min(_STEEP * step, 1.0):
            self._notes = replace(notes, climbed=notes.climbed + rise, climbing=notes.climbing + abs(rise))
        self.was_reset = math.dist(start[:2], end[:2]) > longest  # A lift may be long, but goes straight up.
        self._travelled += 0 if self.was_reset else step
        self._step = step or self._step  # Another camera repeats the pose.
