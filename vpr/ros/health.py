"""What the node says about itself."""

import re
import time
from collections.abc import Callable, Collection, Mapping

from vpr.jobs.live import Stream

_REPEAT = 10.0  # Seconds before the log repeats a warning.


class Health:
    def __init__(
        self, stream: Stream, topics: Mapping[str, str], named: Collection[str], warn: Callable[[str], None]
    ) -> None:
        """`named` are the roles whose topics the user chose."""
        self._stream, self._topics, self._named, self._warn = stream, topics, named, warn
        self._patience = stream.detector.settings.node.starvation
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
        } | self._silent_sensors()
        if numbers["seconds_since_image"] > self._patience:
            topic = next(iter(self._topics.values()))
            warnings["starved"] = (
                f"no image on {topic} for {numbers['seconds_since_image']:.0f} s; "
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

    def _silent_sensors(self) -> dict[str, str]:
        """A robot need have no odometry or GPS, so silence on a default topic is only noted."""
        silent = {role for role in (*self._topics, "pose") if self._stream.silence(role) > self._patience}
        warnings = {}
        for role, topic in self._topics.items():
            if role in silent and role in self._named:
                seconds = self._stream.silence(role)
                warnings[role] = f"no {role} on {topic} for {seconds:.0f} s of images; check the topic's name"
            elif role in silent and (role == "gps" or (role == "odometry" and "pose" in silent)):
                self.note(f"no {role} on {topic}, so loops go without; set source.{role}_topic, or to none")
        if "pose" in silent:
            if frame := self._stream.detector.settings.source.odometry_frame:
                warnings["pose"] = f"{self._topics['tf']} gives the images no pose in the frame {frame}"
            elif "odometry" in self._topics.keys() - silent:
                warnings["pose"] = (
                    f"{self._topics['odometry']} has no pose at the images' stamps; use one clock"
                )
        return warnings
