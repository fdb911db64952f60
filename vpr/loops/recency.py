"""Which places are too recent to match: a loop means that the robot left and came back."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.vectors import pack
from vpr.loops.place_cache import CachedPlace
from vpr.loops.result import GateReason

# A place goes out of sight when the picture has slid by this share of its width, plus what slides by for each
# unit of progress without a turn. Going straight on, the distance stays in view and the foreground tends to
# repeat itself, so then it takes much progress.
_TURNED_AWAY, _PASSING, _LONGEST_SIGHT = 0.3, 0.06, 45.0
_MOVED_ON, _TRAIL_SPACING = 6.0, 2.5
MAX_RECENT = 5000  # A clock or an odometer that crawls must not hide the map.


class RecentKeyframe(NamedTuple):
    cached: CachedPlace
    packed: np.ndarray  # Its vector. A read-only map does not hold it.


class Recency:
    """A place passes through three queues: in sight, out of sight, and waiting on the clock and odometer."""

    def __init__(self, settings: LoopSettings) -> None:
        self._settings, self._gaze = settings, 0j  # The sum of the slides.
        self._in_sight: deque[tuple[Place, complex]] = deque(maxlen=MAX_RECENT)
        self._left: deque[tuple[Place, float]] = deque(maxlen=MAX_RECENT)
        self._waiting: deque[Place] = deque(maxlen=MAX_RECENT)
        self.in_sight_since = math.inf  # The progress from which no turn takes a place out of sight.
        self._trail: deque[RecentKeyframe] = deque(maxlen=32)

    def add(self, cached: CachedPlace, vector: np.ndarray) -> None:
        place = cached.place
        self._in_sight.append((place, self._gaze))
        before = self._trail[-1].cached.place.progress if self._trail else -_TRAIL_SPACING
        if place.progress // _TRAIL_SPACING > before // _TRAIL_SPACING:
            self._trail.append(RecentKeyframe(cached, pack(vector[None])[0]))

    def may_hide(self, place: Place, now: Place) -> bool:
        age = now.progress - place.progress
        return age <= _LONGEST_SIGHT + self._settings.recent_progress or bool(
            self._by_instruments(place, now)
        )

    def advance(self, now: Place, slide: complex) -> None:
        self._gaze += slide
        left = 0  # Who has turned away from one place has left those before it too.
        for count, (place, gaze) in enumerate(self._in_sight, 1):
            if place.progress >= self.in_sight_since:
                break
            age = now.progress - place.progress
            if age > _LONGEST_SIGHT or abs(self._gaze - gaze) > _TURNED_AWAY + _PASSING * age:
                left = count
        self._left.extend((self._in_sight.popleft()[0], now.progress) for _ in range(left))
        while self._left and now.progress - self._left[0][1] >= self._settings.recent_progress:
            self._waiting.append(self._left.popleft()[0])
        while self._waiting and self._by_instruments(self._waiting[0], now) is None:
            self._waiting.popleft()

    def hidden(self) -> list[int]:
        return [place.key for place in self._waiting] + [place.key for place, _ in self._by_sight()]

    def trail(self, now: Place) -> list[RecentKeyframe]:
        """A few recent keyframes, evenly spaced and oldest first, that the camera has long moved on from."""
        oldest, _ = next(self._by_sight(), (now, 0))
        first, last = oldest.progress, now.progress - _MOVED_ON
        return [passed for passed in self._trail if first <= passed.cached.place.progress <= last]

    def _by_sight(self) -> Iterator[tuple[Place, object]]:
        return chain(self._left, self._in_sight)

    def explain(self, now: Place) -> GateReason:
        """Why even the oldest hidden place cannot match."""
        if self._waiting and (verdict := self._by_instruments(self._waiting[0], now)):
            return verdict
        if not (self._left or self._in_sight):
            return GateReason("recent", "the database holds {:.0f} places and needs {:.0f}", 0, 1)
        since = now.progress - self._left[0][1] if self._left else 0.0
        text = "since the oldest place went out of sight, the view has changed by {:.2f} and needs {:.2f}"
        return GateReason("recent", text, since, self._settings.recent_progress)

    def _by_instruments(self, place: Place, now: Place) -> GateReason | None:
        seconds, metres = self._settings.recent_seconds, self._settings.recent_metres
        # A clock or odometer that stands still or runs backwards says nothing.
        if place.stamp is not None and now.stamp is not None and 0 < now.stamp - place.stamp < seconds:
            return GateReason(
                "recent", "the oldest place is {:.1f} s old of {:.1f}", now.stamp - place.stamp, seconds
            )
        if self._settings.use_odometry and 0 < now.travelled - place.travelled < metres:
            text = "the oldest place is {:.1f} m back of {:.1f}"
            return GateReason("recent", text, now.travelled - place.travelled, metres)
        return None
