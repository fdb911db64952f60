"""What the node says about itself."""

import re
import time
from collections.abc import Callable

from vpr.ros.stream import Stream

_REPEAT = 10.0  # Seconds before the log repeats a warning.


class Health:
    def __init__(self, stream: Stream, image_topic: str, warn: Callable[[str], None]) -> None:
        self._stream, self._image_topic, self._warn = stream, image_topic, warn
        self._dropped = 0.0
        self._logged: dict[str, float] = {}
        self._noted: set[str] = set()

    def note(self, remark: str) -> None:
        """Log it once, however its figures change."""
        kind = re.sub(r"^\d+ loops? \w+|[-+.e]*\d[-+.e\d]*", "", remark)
        if kind not in self._noted:
            self._noted.add(kind)
            self._warn(remark)

    def check(self) -> tuple[list[str], dict[str, float]]:
        """What has been wrong since the last check, which is also logged, and the running counts."""
        for remark in self._stream.notes:
            self.note(remark)
        numbers = self._stream.statistics()
        warnings = {
            problem: f"{problem} ({count}x)" for problem, count in self._stream.take_problems().items()
        }
        if numbers["seconds_since_image"] > self._stream.detector.settings.node.starvation:
            warnings["starved"] = (
                f"no image on {self._image_topic} for {numbers['seconds_since_image']:.0f} s; "
                "check that the camera runs, or give its whole topic, with any /compressed, as image:=TOPIC"
            )
        if numbers["dropped"] > self._dropped:
            warnings["dropped"] = (
                f"dropped {numbers['dropped']} of {numbers['received']} frames so far, to stay current; "
                "lower source.rate to choose which"
            )
        self._dropped = numbers["dropped"]

        now = time.monotonic()
        self._logged = {kind: when for kind, when in self._logged.items() if now - when < _REPEAT}
        for kind, text in warnings.items():
            if kind not in self._logged:
                self._logged[kind] = now
                self._warn(text)
        return list(warnings.values()), numbers
