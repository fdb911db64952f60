"""Where the body is in the map: carried by odometry, corrected by loops, and doubted when they disagree."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vpr.geometry import invert
from vpr.graph.estimate import Estimate
from vpr.graph.odometry import motion_of
from vpr.graph.solution import Placement

_AGREEMENT, _USUAL = 40.0, 6.0  # Chi squared.
_CONFIRMING, _OVERRULING = 2, 3  # Loops that agree.
_FADING, _FADING_AFTER_BREAK = 0.93, 0.6  # For each keyframe that nothing confirms.
_DOUBTFUL, _LOST = 0.1, 1e-5
_RIVAL_PATIENCE = 10  # Keyframes.
_UNKNOWN_STEP = np.diag([2.0**2] * 3 + [0.5**2] * 3)  # Between keyframes without odometry.


@dataclass(eq=False, slots=True)
class PoseBelief:
    estimate: Estimate  # Of the body at the last keyframe.
    odometry: np.ndarray | None  # Its reading then. Without one, the estimate cannot be carried.
    anchor: int  # The key of the place that it moves with.
    placement: Placement  # That place's, as last seen.
    loops: int  # That have agreed with it. A hint has none, but counts as one when a loop agrees.
    age: int = 0  # Keyframes since the last of them.


class Tracking:
    """`place` says where a key is in the map."""

    def __init__(self, place: Callable[[int], Placement | None], noise: np.ndarray) -> None:
        self._place, self._noise, self._scale = place, noise, 1.0
        self.begin(None)

    def begin(self, belief: PoseBelief | None) -> None:
        self.belief: PoseBelief | None = belief
        self._rival: PoseBelief | None = None
        self.confirm()

    def confirm(self) -> None:
        # The first fades with every keyframe; the second only where the map should have shown a match.
        self.confidence = self._fit = 1.0
        self._fading = _FADING

    @property
    def is_sure(self) -> bool:
        return self.belief is not None and self.belief.loops >= _CONFIRMING and self._fit > _DOUBTFUL

    def follow(self) -> None:
        """Move with the map, after it has been optimised."""
        for belief in filter(None, (self.belief, self._rival)):
            if now := self._place(belief.anchor):
                moved = now.pose @ invert(belief.placement.pose) @ belief.estimate.pose
                belief.estimate, belief.placement = Estimate(moved, belief.estimate.covariance), now

    def carried(self, belief: PoseBelief, odometry: np.ndarray) -> Estimate:
        assert belief.odometry is not None
        step = invert(belief.odometry) @ odometry
        return belief.estimate.then(Estimate.of_step(step, motion_of(step), self._scale * self._noise))

    def advance(self, odometry: np.ndarray | None, broke: bool, ages: bool = True) -> None:
        """To the next keyframe. `broke`: the robot may have been moved without the odometry knowing."""
        if self._rival and self._rival.age >= _RIVAL_PATIENCE:
            self._rival = None
        for belief in filter(None, (self.belief, self._rival)):
            belief.age += ages
            if belief.odometry is None:
                belief.estimate = Estimate(
                    belief.estimate.pose, belief.estimate.covariance + ages * _UNKNOWN_STEP
                )
            elif odometry is not None:
                belief.estimate, belief.odometry = self.carried(belief, odometry), odometry
        if broke and self.belief and (self.belief.loops or self.belief.age > 1):  # A hint may be the newer.
            self._fading = _FADING_AFTER_BREAK

    def miss(self, was_expected: bool) -> None:
        self.confidence *= self._fading
        if was_expected:
            self._fit *= self._fading
            if self._fit < _LOST and self._fading == _FADING_AFTER_BREAK:
                self.begin(self._rival)

    def correct(self, key: int, edge: Estimate, odometry: np.ndarray | None) -> bool:
        """By the body's pose in that place's. Return whether the belief now agrees with it."""
        if (there := self._place(key)) is None:
            return False
        found = PoseBelief(Estimate(there.pose @ edge.pose, edge.covariance), odometry, key, there, 1)
        if self.belief and (merged := self._merged(self.belief, found)):
            self.begin(merged)
            return True
        self._rival = (self._rival and self._merged(self._rival, found)) or found
        is_guess = self.belief is None or self.belief.loops == 1
        if self._rival.loops < (1 if is_guess else _OVERRULING if self.is_sure else _CONFIRMING):
            return False
        self.begin(self._rival)
        return True

    def _merged(self, belief: PoseBelief, found: PoseBelief) -> PoseBelief | None:
        if belief.placement.frame != found.placement.frame:
            return None
        estimate = belief.estimate
        if found.odometry is None:
            estimate = Estimate(estimate.pose, estimate.covariance + _UNKNOWN_STEP)
        fused, surprise = estimate.fused(found.estimate)
        # Odometry that keeps surprising is worse than the settings say. One wild loop changes little.
        self._scale = min(max(self._scale * math.exp(0.2 * (min(surprise / _USUAL, 3) - 1)), 1), 100)
        if surprise > _AGREEMENT:
            return None
        return PoseBelief(fused, found.odometry, found.anchor, found.placement, max(belief.loops, 1) + 1)
