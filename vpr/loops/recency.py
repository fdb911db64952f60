"""Which places are too recent to match: a loop means that the robot left and came back."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.loops.memory import Memory, Remembered
from vpr.loops.result import Verdict
from vpr.matching.alignment import Matcher

_GRAIN = 1.0  # Sight is judged to within this much progress, which spares most of the comparisons.
_USUAL_SIGHT = 3.0
_LONGEST_SIGHT = 30.0  # In progress. A view that never changes, such as a horizon, must not hide the map.
_MAX_WAITING = 5000  # Nor must a clock or an odometer that crawls.


class Recency:
    """A place passes through three queues: in sight, out of sight, and waiting on the clock and odometer."""

    def __init__(self, settings: LoopSettings) -> None:
        self._settings, self._next_look = settings, 0.0
        self._in_sight: deque[Remembered] = deque(maxlen=_MAX_WAITING)
        self._left: deque[tuple[Remembered, float]] = deque(maxlen=_MAX_WAITING)
        self._waiting: deque[Place] = deque(maxlen=_MAX_WAITING)

    def add(self, remembered: Remembered) -> None:
        self._in_sight.append(remembered)

    def resume(self, newest_first: Iterable[Place], memory: Memory) -> None:
        """Refill the queues from a saved recording, which does not say when each place went out of sight."""
        last = None
        for place in islice(newest_first, _MAX_WAITING):
            last = last or place
            since = last.progress - place.progress - _USUAL_SIGHT
            if since < 0:
                self._in_sight.appendleft(memory.recall(place))
            elif since < self._settings.recent_progress:
                self._left.appendleft((memory.recall(place), last.progress - since))
            elif self._by_instruments(place, last):
                self._waiting.appendleft(place)
            else:
                break

    def advance(self, now: Place, matcher: Matcher, in_sight: float) -> None:
        """`in_sight` is the agreement above which a place still shares the view."""
        while self._in_sight and now.progress >= self._next_look:
            oldest = self._in_sight[0]
            is_near = now.progress - oldest.place.progress < _LONGEST_SIGHT
            if is_near and matcher.align(oldest.landmarks).agreement > in_sight:
                self._next_look = now.progress + _GRAIN
                break
            while self._in_sight and self._in_sight[0].place.progress < oldest.place.progress + _GRAIN:
                self._left.append((self._in_sight.popleft(), now.progress))
        while self._left and now.progress - self._left[0][1] >= self._settings.recent_progress:
            self._waiting.append(self._left.popleft()[0].place)
        while self._waiting and self._by_instruments(self._waiting[0], now) is None:
            self._waiting.popleft()

    def hidden(self) -> list[int]:
        recent = [*self._waiting, *(left.place for left, _ in self._left), *(r.place for r in self._in_sight)]
        return [place.key for place in recent]

    def trailing(self) -> Remembered | None:
        """The oldest place that is recent by sight. A true loop must beat the view of where we just were."""
        return self._left[0][0] if self._left else self._in_sight[0] if self._in_sight else None

    def explain(self, now: Place) -> Verdict:
        """Why even the oldest hidden place cannot match."""
        if self._waiting and (verdict := self._by_instruments(self._waiting[0], now)):
            return verdict
        if not (self._left or self._in_sight):
            return Verdict("recent", "the database holds {:.0f} places and needs {:.0f}", 0, 1)
        since = now.progress - self._left[0][1] if self._left else 0.0
        text = "since the oldest place went out of sight, the view has changed by {:.2f} and needs {:.2f}"
        return Verdict("recent", text, since, self._settings.recent_progress)

    def _by_instruments(self, place: Place, now: Place) -> Verdict | None:
        seconds, metres = self._settings.recent_seconds, self._settings.recent_metres
        # A clock or odometer that stands still or runs backwards says nothing.
        if place.stamp is not None and now.stamp is not None and 0 < now.stamp - place.stamp < seconds:
            return Verdict(
                "recent", "the oldest place is {:.1f} s old of {:.1f}", now.stamp - place.stamp, seconds
            )
        if self._settings.use_odometry and 0 < now.travelled - place.travelled < metres:
            text = "the oldest place is {:.1f} m back of {:.1f}"
            return Verdict("recent", text, now.travelled - place.travelled, metres)
        return None
