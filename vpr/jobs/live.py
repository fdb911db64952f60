"""Finding loops live: messages in on any thread, results out on one worker."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.frame import Frame
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Result
from vpr.sources.assembly import PendingFrame
from vpr.sources.calibration import Calibration
from vpr.sources.messages import frame_of
from vpr.sources.packets import VideoTopics
from vpr.sources.rig import RigAssembler, input_name
from vpr.sources.roles import COMPANIONS, role_of
from vpr.sources.timeline import RateLimit

MAX_QUEUE_BYTES = 256 << 20
COUNTS = ("received", "processed", "dropped", "thinned", "failed", "loops")

_AWAITED = (*COMPANIONS, "odometry")
_GPS_PERIOD = 1.0
_SILENCE = 1.0  # Seconds after which images stop waiting for a sensor that has gone quiet.
_DRAIN = 3.0  # Seconds that closing spends on queued frames; launchers kill a node after five.
_RECENT = 1000  # Frames whose delays are kept.
_MAX_PROBLEMS = 20

Publish = Callable[[PendingFrame, Frame, Result], None]


class Stream:
    """Every image ends up counted as processed, dropped, thinned or failed."""

    def __init__(
        self, detector: LoopDetector, publish: Publish, calibrations: Mapping[str, Calibration] | None = None
    ) -> None:
        """`calibrations` has one for each camera. Inputs are named as in `vpr.sources.rig`."""
        source = detector.settings.source
        calibrations = calibrations or {"": Calibration(source)}
        self.detector, self._publish, self._settings = detector, publish, detector.settings.node
        self.odometry_frame = source.odometry_frame or "odom"
        self._assembler = RigAssembler(calibrations, self._settings.max_wait)
        self._limits = {sensor: RateLimit(source.rate) for sensor in calibrations} if source.rate else {}
        # A live robot makes do with the last fix; waiting for the next would only delay every frame.
        roles = _AWAITED + ("gps",) * (self._settings.max_wait >= _GPS_PERIOD)
        self._awaited = {input_name(sensor, role) for sensor in calibrations for role in roles}
        self.notes: list[str] = []  # The detector's, for other threads to read.
        self._changed = threading.Condition()  # Guards the assembler and all that follows.
        self._queue: list[PendingFrame] = []
        self._awaited_until: dict[str, float] = {}
        self._counts = dict.fromkeys(COUNTS, 0)
        self._problems: Counter[str] = Counter()
        self._delays: deque[float] = deque(maxlen=_RECENT)
        self._last_image = time.monotonic()
        self._filmed = 0.0  # Seconds for which images have come. A paused player silences no sensor.
        self._heard: dict[str, float] = {}  # When each role last came, on that clock; "pose" from any source.
        self._deadline = math.inf
        self._detecting, self._videos = threading.Lock(), VideoTopics()
        self._worker = threading.Thread(target=self._work, name="vpr-detector", daemon=True)
        self._worker.start()

    def push(self, role: str, message: Any) -> None:
        """Never raises. Takes microseconds, except for video, of which every packet must be decoded."""
        for decoded in self._videos.decode(role, message):
            self._push(role, decoded)

    def _push(self, role: str, message: Any) -> None:
        is_image = role_of(role) == "image"
        with self._changed:
            now = time.monotonic()  # Under the lock: the assembler takes a step back in time for a restart.
            if self._deadline < math.inf:
                return
            if is_image:
                self._counts["received"] += 1
                self._filmed += min(now - self._last_image, _SILENCE)
                self._last_image = now
                if self._counts["received"] == 1:  # The other sensors' first messages may be just behind.
                    first = dict.fromkeys(self._awaited, now + self._settings.max_wait)
                    self._awaited_until = first | self._awaited_until
            elif role in self._awaited or role == "tf":
                self._awaited_until[role] = now + _SILENCE + self._settings.max_wait
            self._heard[role] = self._filmed
            try:
                self._assembler.push(role, message, now)
                if role == "odometry":
                    self.odometry_frame = frame_of(message) or self.odometry_frame
            except Exception as error:
                self.complain(f"a message for {role} was unusable: {_explain(error)}")
                self._counts["failed"] += is_image
            self._collect(now)
            if self._queue or is_image:
                self._changed.notify()

    def lose(self, count: int) -> None:
        """Count images that were sent but never delivered."""
        with self._changed:
            self._counts["received"] += count
            self._counts["dropped"] += count

    def complain(self, problem: str) -> None:
        with self._changed:
            if problem in self._problems or len(self._problems) < _MAX_PROBLEMS:
                self._problems[problem] += 1

    def take_problems(self) -> Counter[str]:
        """What has gone wrong since the last call, and how often."""
        with self._changed:
            problems = self._problems + self._assembler.take_oddities()
            self._problems.clear()
        return problems

    def silence(self, role: str) -> float:
        """For how many seconds images have come without this role. A CameraInfo need come only once."""
        with self._changed:
            once = role in self._heard and role.endswith("camera_info")
            return 0.0 if once else self._filmed - self._heard.get(role, 0.0)

    def statistics(self) -> dict[str, float]:
        with self._changed:
            counts, delays = dict(self._counts), list(self._delays)
        median, worst = 1000 * np.percentile(delays or [0.0], [50, 99])
        return counts | {
            "places": len(self.detector.database),
            "evicted": self.detector.database.evicted,
            "delay_median_ms": round(float(median), 2),
            "delay_p99_ms": round(float(worst), 2),
            "seconds_since_image": round(time.monotonic() - self._last_image, 2),
        }

    def reset(self) -> str:
        with self._detecting:
            self.detector.reset()
        return f"tracking was reset; the map keeps its {len(self.detector.database)} places"

    def hint(self, pose: np.ndarray, covariance: np.ndarray) -> None:
        with self._detecting:
            self.detector.hint(pose, covariance, recording=self.detector.settings.graph.start_recording)

    def save(self) -> str:
        database = self.detector.database
        if database.path is None:
            raise VprError("there is no map file; start the node with --map FILE or the parameter `map`")
        if database.read_only:
            raise VprError(
                f"{database.path} is open for localisation only; start without `localise` to add to it"
            )
        with self._detecting:
            database.flush()
        return f"saved {len(database)} places to {database.path}"

    def close(self) -> None:
        """Finish the frames that have arrived, as far as there is time."""
        with self._changed:
            self._deadline = time.monotonic() + _DRAIN
            self._collect(math.inf)
            self._changed.notify()
        self._worker.join()
        self._counts["dropped"] += len(self._queue)
        self._queue.clear()

    def _collect(self, now: float) -> None:
        self._assembler.expect([role for role, until in self._awaited_until.items() if now < until])
        try:
            complete = self._assembler.pop(now)
        except Exception as error:
            self.complain(f"an image could not be paired: {_explain(error)}")
            self._counts["failed"] += 1
            return
        for pending in complete:
            if pending.pose is not None:
                self._heard["pose"] = self._filmed
                self.odometry_frame = pending.odometry_frame or self.odometry_frame
            if self._limits and not self._limits[pending.sensor].admits(pending.stamp):
                self._counts["thinned"] += 1
                continue
            size = sum(
                len(getattr(part, "data", ())) for part in (pending.message, *pending.companions.values())
            )
            room = max(1, min(self._settings.queue_size, MAX_QUEUE_BYTES // max(size, 1)))
            turns = [index for index, queued in enumerate(self._queue) if queued.sensor == pending.sensor]
            self._queue.append(pending)
            if len(turns) >= room:
                # The camera keeps its turns, or a detector that is too slow would only ever serve the first.
                for turn, later in pairwise([*turns, -1]):
                    self._queue[turn] = self._queue[later]
                self._queue.pop()
                self._counts["dropped"] += 1

    def _next(self) -> PendingFrame | None:
        with self._changed:
            while not self._queue and self._deadline == math.inf:
                # While an image is held for its companions, only the clock may be left to release it.
                held = time.monotonic() - self._last_image < self._settings.max_wait + 0.1
                self._changed.wait(0.01 if held else None)
                self._collect(time.monotonic())
            return self._queue.pop(0) if self._queue and time.monotonic() < self._deadline else None

    def _work(self) -> None:
        while (pending := self._next()) is not None:
            try:
                frame = pending.decode(self.detector.encoder.preferred_side)
                with self._detecting:
                    result = self.detector.process_frame(frame)
                    self.notes = self.detector.notes
                self._publish(pending, frame, result)
            except Exception as error:  # One bad frame must not end the robot's loop closure.
                with self._changed:
                    self.complain(f"a frame was skipped: {_explain(error)}")
                    self._counts["failed"] += 1
                continue
            with self._changed:
                self._counts["processed"] += 1
                self._counts["loops"] += result.loop is not None
                self._delays.append(time.monotonic() - pending.received)
                for problem in pending.problems:
                    self.complain(problem)


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, VprError) else repr(error)[:300]
