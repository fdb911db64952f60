"""Evidence along a sequence: each match inherits from the earlier match that leads to it best."""

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.loops.memory import offsets
from vpr.loops.motion import LONGEST_STEP
from vpr.loops.search import Match

_EVEN = 1.6  # The evidence that scores 0.5: more than any one frame can give.
_MOST_CARRIED = 4.0  # Bounds how far a sequence can coast into new ground.
_INDEPENDENT = 0.4  # Keyframes closer than this, in progress, repeat each other and count for less.
_SPEED_RATIO, _SLACK = 2.0, 0.3  # Progress along the map may differ this much from the query's for free.
_STAYING = 0.5  # The cost, per progress, of a match that stays put while the query moves on.
# Where the view breaks off, now or in the map, the two walks may have parted. A match then inherits a head
# start, or this factor times the square of its own evidence, but no more.
_HEAD_START, _ACROSS_A_BREAK = 0.7, 15.0
_EXPECTED = 5
_WORTH_FOLLOWING = 0.3
_GPS_GRACE = 8.0  # The progress for which one agreeing pair of fixes outweighs later ones.


def score(evidence: float) -> float:
    return evidence / (evidence + _EVEN)


class Sequences:
    def __init__(self, database: PlaceDatabase, settings: LoopSettings) -> None:
        self._database, self._memory = database, settings.memory
        self.clear()

    def clear(self) -> None:
        self._places: list[Place] = []
        self._addresses = np.empty((0, 2))
        self._stretches = np.empty(0, int)
        self.evidence = self._unbroken = np.empty(0)
        self.grace = np.empty(0)  # Positive while GPS has lately agreed with the sequence.

    @property
    def is_saturated(self) -> bool:
        return self.evidence.max(initial=0) >= _MOST_CARRIED

    def expected(self, step: float) -> list[Place]:
        """The places that the strongest sequence should reach after this much progress."""
        if self.evidence.max(initial=0) < _WORTH_FOLLOWING:
            return []
        last = self._places[int(self.evidence.argmax())]
        around = self._database.neighbours(last.key, _EXPECTED // 2, 2 * _EXPECTED)
        return sorted(around, key=lambda place: abs(place.progress - last.progress - step))[:_EXPECTED]

    def follow(self, matches: list[Match], gps_agrees: list[bool], step: float) -> np.ndarray:
        """Move on to a new keyframe's matches, and return the evidence that each inherits."""
        addresses = np.array([match.remembered.addresses for match in matches])
        stretches = np.array([match.remembered.notes.stretch for match in matches])
        carried, self._unbroken, grace = np.zeros((3, len(matches)))
        if self._places and self._memory:
            advance = offsets(addresses, self._addresses)
            too_slow, too_fast = step / _SPEED_RATIO - advance, advance - step * _SPEED_RATIO
            cost = np.maximum(np.maximum(too_slow, too_fast) - _SLACK, 0) + _STAYING * step * (advance <= 0)
            cost = cost.min(axis=2) + step / self._memory
            inherited = np.minimum(self.evidence, _MOST_CARRIED) * np.exp(-np.minimum(cost, 50))
            carried = inherited.max(axis=1)
            if step < LONGEST_STEP:
                self._unbroken = (inherited * (stretches[:, None] == self._stretches)).max(axis=1)
            grace = np.where(carried > _WORTH_FOLLOWING, self.grace[inherited.argmax(axis=1)] - step, 0)
        self._places, self._addresses = [match.remembered.place for match in matches], addresses
        self._stretches = stretches
        self.evidence, self.grace = carried, np.where(gps_agrees, _GPS_GRACE, grace)
        return carried

    def add(self, evidence: np.ndarray, step: float) -> None:
        earned = np.minimum(
            self.evidence, np.maximum(_ACROSS_A_BREAK * np.maximum(evidence, 0) ** 2, _HEAD_START)
        )
        self.evidence = np.maximum(
            np.maximum(earned, self._unbroken) + evidence * min(1.0, step / _INDEPENDENT), 0
        )
