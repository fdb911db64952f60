"""The map: for the places near where the robot is thought to be, or in the recording that a hint names."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.graph.solution import Solution
from vpr.graph.tracking import PoseBelief
from vpr.loops.cues import Evidence, beyond
from vpr.loops.place_cache import CachedPlace
from vpr.loops.result import GateReason

_MOST_FOR = 2.0
_MOST_AGAINST = 20.0  # It fades while nothing confirms the pose, so that a kidnapped robot recovers.
_TIE_BREAK = 1.0  # What is left of it.
_FARTHEST_VIEW = 10.0  # Metres.
_REACH = 2.0  # Times the usual distance between keyframes: poses this close, and within ...
_TURN = math.radians(25)  # ... this angle, show one view.
_SIGMAS = 3.0
_TWINS = 12


class RecordingPrior(NamedTuple):
    name: str
    keys: np.ndarray  # Of the places to propose.

    def ratio(self, place: Place) -> float:
        return 0.0 if place.recording == self.name else -_MOST_AGAINST

    def objection(self, place: Place) -> GateReason:
        return GateReason("map", "the hint names another recording", 0, 0)


class PosePrior:
    """It says nothing of the places of the `own` recording, which the odometry speaks for."""

    def __init__(
        self, poses: Solution, belief: PoseBelief, confidence: float, own: int | None, settings: LoopSettings
    ) -> None:
        self._poses, self._frame, self._confidence, self._own = poses, belief.placement.frame, confidence, own
        self._pose, covariance = belief.estimate
        self._position, up = self._pose[:3, 3].tolist(), self._pose[2, :3]
        self._sigma = math.sqrt(covariance[:3, :3].trace() / 2)
        self._radius = min(settings.radius, _FARTHEST_VIEW) + _SIGMAS * self._sigma
        self._height = settings.height_tolerance + min(_SIGMAS * math.sqrt(up @ covariance[:3, :3] @ up), 1.0)
        self._reach, self._is_followed = _REACH * poses.spacing, belief.loops and belief.age <= 1

    @cached_property
    def _near(self) -> np.ndarray:
        poses = self._poses
        rows = poses.within(self._pose[:3, 3], self._radius)
        rows = rows[
            (poses.frames[rows] == self._frame) & (poses.snapshot.nodes["recording"][rows] != self._own)
        ]
        return (
            rows[np.abs(poses.poses[rows, 2, 3] - self._position[2]) <= self._height]
            if poses.is_level
            else rows
        )

    @property
    def keys(self) -> np.ndarray:
        """Of the places to propose. While matches keep coming, the filter follows them by itself."""
        return np.empty(0, int) if self._is_followed else self._poses.keys[self._near].astype(int)

    @property
    def expects_a_match(self) -> bool:
        near = self._poses.poses[self._near]
        facing = np.einsum("nij,ij->n", near[:, :3, :3], self._pose[:3, :3]) > 1 + 2 * math.cos(_TURN)
        return bool((facing & (np.linalg.norm(near[:, :3, 3] - self._position, axis=1) < self._reach)).any())

    def _judge(self, place: Place) -> tuple[float, GateReason]:
        poses, row = self._poses, self._poses.row(place.key)
        if row is None or poses.snapshot.nodes["recording"][row] == self._own:
            return 0.0, _SILENT
        most = -_TIE_BREAK - _MOST_AGAINST * self._confidence
        if poses.frames[row] != self._frame:
            return most, GateReason("map", "the place is not joined to the part that the robot is in", 0, 0)
        position = poses.poses[row, :3, 3].tolist()
        if poses.is_level and (height := abs(position[2] - self._position[2])) > self._height:
            text = "the map's poses are {:.1f} m apart in height, over {:.1f}"
            return max(beyond(height, self._height, 0.1), most), GateReason("map", text, height, self._height)
        apart = math.dist(position, self._position)
        verdict = GateReason("map", "the map's poses are {:.0f} m apart, over {:.0f}", apart, self._radius)
        reach = self._reach + self._sigma
        support = _MOST_FOR * self._confidence * self._reach / reach * math.exp(-0.5 * (apart / reach) ** 2)
        return support + max(beyond(apart, self._radius, 1 + self._sigma / 2), most), verdict

    def admits(self, place: Place) -> bool:
        ratio, verdict = self._judge(place)
        return ratio >= 0 and verdict is not _SILENT

    def ratio(self, place: Place) -> float:
        return self._judge(place)[0]

    def objection(self, place: Place) -> GateReason:
        return self._judge(place)[1]


Prior = PosePrior | RecordingPrior
_SILENT = GateReason("map", "the place has no pose in the map", 0, 0)


def _ratio(prior: Prior, recording: str, place: Place) -> float:
    return 0.0 if isinstance(prior, RecordingPrior) and place.recording == recording else prior.ratio(place)


def without_twins(prior: Prior, recording: str, found: list[Place]) -> list[Place]:
    """Drop what is ruled out among the most similar: a twin makes the true place look like chance."""
    kept = [place for place in found[:_TWINS] if _ratio(prior, recording, place) > -_MOST_AGAINST / 2]
    return kept + found[_TWINS:]


def weigh(prior: Prior, recording: str, candidates: Sequence[CachedPlace]) -> Evidence:
    """`recording` is the query's."""
    places = [candidate.place for candidate in candidates]
    ratios = np.array([_ratio(prior, recording, place) for place in places])
    return Evidence(ratios, lambda index: prior.objection(places[index]))
