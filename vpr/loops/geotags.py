"""GPS and odometry as evidence for or against a match."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.geometry import GpsFix, ground_distance
from vpr.loops.memory import Notes, Remembered
from vpr.loops.result import Verdict

_UNKNOWN_SIGMA = 10.0  # Metres, for a fix without a covariance.
_LOST = 1e6  # Metres added to the odometer when poses no longer relate to earlier ones.
_JUMP_METRES, _JUMP_RATIO = 10.0, 10.0
_STEEP = 0.25  # Drift tilts a path by less than this slope; stairs and lifts, by more.
_HIGHEST_LIFT = 200.0  # Metres between two keyframes. More is a fault of the odometry.
_SUSPECT_KEYFRAMES = 30


@dataclass(frozen=True, slots=True)
class Support:
    """What the geotags make of one match."""

    weight: float = 1.0  # Multiplies its evidence.
    objection: Verdict | None = None
    gps_agrees: bool = False


def gps_sigma(fix: GpsFix) -> float:
    return fix.sigma if fix.sigma > 0 else _UNKNOWN_SIGMA


class Odometer:
    """Follows the geotags from keyframe to keyframe, and notices when they jump."""

    def __init__(self, last: Remembered | None = None) -> None:
        self._pose = last.place.pose if last else None
        self._gps = last.place.gps if last else None
        self._travelled = last.place.travelled if last and last.place.travelled >= 0 else 0.0
        self._notes = Notes(climbed=last.notes.climbed, climbing=last.notes.climbing) if last else Notes()
        self._step = self._gps_step = math.inf
        self._suspect_for = 0
        self._stretch = last.notes.stretch if last else 0

    def lose(self) -> None:
        self._travelled += _LOST
        self._notes = replace(self._notes, climbing=self._notes.climbing + _LOST)
        self._pose = self._gps = None

    def advance(self, pose: np.ndarray | None, gps: GpsFix | None, continuous: bool) -> tuple[float, Notes]:
        """Return the metres travelled, NaN without a pose. `continuous`: the camera saw no jump."""
        if pose is not None:
            if self._pose is not None:
                self._move(self._pose[:3, 3], pose[:3, 3])
            self._pose = pose
        self._stretch += not continuous
        self._suspect_for = max(0, self._suspect_for - 1)
        if gps is not None:
            if self._gps is not None:
                step = ground_distance(self._gps, gps)
                if continuous and step > 5 * max(self._gps_step, math.hypot(gps_sigma(gps), _JUMP_METRES)):
                    self._suspect_for = _SUSPECT_KEYFRAMES
                elif step:  # A slow receiver repeats its fix.
                    self._gps_step = step
            self._gps = gps
        notes = replace(self._notes, gps_suspect=self._suspect_for > 0, stretch=self._stretch)
        return math.nan if pose is None else self._travelled, notes

    def _move(self, start: np.ndarray, end: np.ndarray) -> None:
        step, rise = math.dist(start, end), float(end[2] - start[2])
        jumped = step > max(_JUMP_METRES, _JUMP_RATIO * self._step)
        if jumped and np.linalg.norm(end) < 1:  # The odometry started again from its origin.
            self.lose()
        elif min(_STEEP * step, 1.0) < abs(rise) < _HIGHEST_LIFT:
            self._notes = Notes(climbed=self._notes.climbed + rise, climbing=self._notes.climbing + abs(rise))
        self._travelled += _LOST if jumped else step
        self._step = step


def support(now: Place, notes: Notes, match: Remembered, settings: LoopSettings) -> Support:
    then = match.place
    agrees = False
    if settings.use_gps and now.gps and then.gps and not (notes.gps_suspect or match.notes.gps_suspect):
        apart = ground_distance(now.gps, then.gps)
        limit = settings.radius + 3 * math.hypot(gps_sigma(now.gps), gps_sigma(then.gps))
        if apart > limit:
            return Support(0.0, Verdict("gps", "the fixes are {:.0f} m apart, over {:.0f}", apart, limit))
        agrees = True
    if not settings.use_odometry or now.pose is None or then.pose is None or now.recording != then.recording:
        return Support(gps_agrees=agrees)

    # Height that came gradually may be drift. Height that came steeply is another floor.
    height = min(abs(now.pose[2, 3] - then.pose[2, 3]), abs(notes.climbed - match.notes.climbed))
    limit = settings.height_tolerance + settings.drift * (notes.climbing - match.notes.climbing)
    if height > limit:
        return Support(
            0.0, Verdict("height", "the poses are {:.1f} m apart in height, over {:.1f}", height, limit)
        )
    apart = math.dist(now.pose[:3, 3], then.pose[:3, 3])
    limit = min(settings.radius, _JUMP_METRES) + settings.drift * (now.travelled - then.travelled)
    if apart > limit and not agrees:  # Heavy drift delays a true loop but does not hide it.
        objection = Verdict("odometry", "the poses are {:.0f} m apart, over {:.0f}", apart, limit)
        return Support((limit / apart) ** 2, objection)
    return Support(gps_agrees=agrees)
