"""Which places are too recent to match: a loop means that the robot left and came back."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.loops.memory import Remembered
from vpr.loops.result import Verdict

# A place goes out of sight when the picture has slid by this share of its width. Going straight on, the
# distance stays in view and the foreground tends to repeat itself, so that takes this much progress.
_TURNED_AWAY, _LONGEST_SIGHT = 0.4, 24.0
_USUAL_SIGHT = 3.0
_MAX_WAITING = 5000  # A clock or an odometer that crawls must not hide the map.


class Recency:
    """A place passes through three queues: in sight, out of sight, and waiting on the clock and odometer."""

    def __init__(self, settings: LoopSettings) -> None:
        self._settings, self._gaze = settings, 0j  # The sum of the slides.
        self._in_sight: deque[tuple[Remembered, complex]] = deque(maxlen=_MAX_WAITING)
        self._left: deque[tuple[Remembered, float]] = deque(maxlen=_MAX_WAITING)
        self._waiting: deque[Place] = deque(maxlen=_MAX_WAITING)

    def add(self, remembered: Remembered) -> None:
        self._in_sight.append((remembered, self._gaze))

    def resume(self, last: Place, newest_first: Iterable[Remembered]) -> None:
        """Refill the queues from a saved recording, which does not say when each place went out of sight."""
        for remembered in islice(newest_first, _MAX_WAITING):
            since = last.progress - remembered.place.progress - _USUAL_SIGHT
            if since < 0:
                self._in_sight.appendleft((remembered, self._gaze))
            elif since < self._settings.recent_progress:
                self._left.appendleft((remembered, last.progress - since))
            elif self._by_instruments(remembered.place, last):
                self._waiting.appendleft(remembered.place)
            else:
                break

    def advance(self, now: Place, slide: complex) -> None:
        self._gaze += slide
        while self._in_sight:
            oldest, gaze = self._in_sight[0]
            if (
                abs(self._gaze - gaze) < _TURNED_AWAY
                and now.progress - oldest.place.progress < _LONGEST_SIGHT
            ):
                break
            self._left.append((self._in_sight.popleft()[0], now.progress))
        while self._left and now.progress - self._left[0][1] >= self._settings.recent_progress:
            self._waiting.append(self._left.popleft()[0].place)
        while self._waiting and self._by_instruments(self._waiting[0], now) is None:
            self._waiting.popleft()

    def hidden(self) -> list[int]:
        seen = (remembered.place for queue in (self._left, self._in_sight) for remembered, _ in queue)
        return [place.key for place in (*self._waiting, *seen)]

    def trailing(self) -> Remembered | None:
        """The oldest place that is recent by sight: where the robot has just been."""
        return next((queue[0][0] for queue in (self._left, self._in_sight) if queue), None)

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
