"""One client's recording, in the map that all of them share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from vpr.errors import VprError
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Result
from vpr.serve.messages import FRAME_KEYS, frame_of, numbers, reply_of
from vpr.serve.protocol import Block
from vpr.sources.calibration import Calibration

MAX_TOP = 100

_KEYS = {
    "open": ("recording",),
    "process": FRAME_KEYS,
    "locate": (*FRAME_KEYS, "top"),
    "reset": (),
    "save": (),
}
_HANDOVER = 3.0  # Seconds for a client's last session to end, when it comes back after a crash.


@dataclass
class SharedMap:
    detector: LoopDetector  # It owns the map, and takes no frames.
    say: Callable[[str], None]
    turn: threading.Condition = field(default_factory=threading.Condition)  # One client works at a time.
    recordings: set[str] = field(default_factory=set)  # Those being written.


class Session:
    def __init__(self, shared: SharedMap) -> None:
        self._shared = shared
        self.memory: np.ndarray | None = None  # Holds the pixels of a frame that comes without.
        self._detector: LoopDetector | None = None
        self._calibration = Calibration(shared.detector.settings.source, cache(shared.say))
        self._frames = self._loops = 0

    def answer(self, fields: dict[str, str], pixels: np.ndarray) -> list[Block]:
        if (request := fields.pop("request", "")) not in _KEYS:
            raise VprError(f"a message needs `request` and one of {', '.join(_KEYS)}; got {request!r:.40}")
        if unknown := sorted(fields.keys() - set(_KEYS[request])):
            raise VprError(f"{request} has no key {unknown[0]!r:.40}")
        if (request == "open") != (self._detector is None):
            raise VprError("send `request open` first, and only once")
        with self._shared.turn:
            if self._detector is None:
                memory = None if self.memory is None else len(self.memory)
                return [{"recording": self._open(fields.get("recording") or None), "memory": memory}]
            detector = self._detector
            if request == "reset":
                detector.reset()
            elif request == "save":
                self._save()
            else:
                frame = self._calibration.apply(frame_of(fields, pixels, self.memory))
                if request == "locate":
                    found = detector.locate(frame.image, _top(fields), frame.gps, camera=frame.camera)
                    return [
                        {},
                        *reply_of(Result(0, None, "", "", None, tuple(found)), detector.recording)[1:],
                    ]
                result = detector.process_frame(frame)
                self._frames += 1
                self._loops += result.loop is not None
                return reply_of(result, detector.recording)
        return []

    def close(self) -> None:
        """However the client went, every frame that it was answered for is then on the disk."""
        if (detector := self._detector) is None:
            return
        with self._shared.turn:
            self._shared.recordings.discard(detector.recording)
            self._shared.turn.notify_all()
            detector.close()
        if not detector.database.read_only:
            detector.database.flush()
        for line in (*detector.notes, f"left after {self._frames} frames and {self._loops} loops"):
            self._shared.say(f"{detector.recording}: {line}")

    def _open(self, name: str | None) -> str:
        shared = self._shared
        if not shared.turn.wait_for(lambda: name not in shared.recordings, _HANDOVER):
            raise VprError(f"another client has the recording {name!r:.60}; give each its own name, or none")
        detector = shared.detector.another(name)
        shared.recordings.add(detector.recording)
        self._detector = detector
        return detector.recording

    def _save(self) -> None:
        database = self._shared.detector.database
        if database.path is None or database.read_only:
            raise VprError("nothing is being saved; start `vpr serve` with --map, and without --localise")
        database.flush()


def _top(fields: dict[str, str]) -> int:
    if not 1 <= (top := (numbers(fields, "top", (1,), int) or [5])[0]) <= MAX_TOP:
        raise VprError(f"top is from 1 to {MAX_TOP}; got {top}")
    return top
