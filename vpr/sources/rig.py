"""Several cameras on one body. Bags and live nodes share it.

An input is named by its role, after its camera's name if there are several: "odometry", "rear depth".
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

from vpr.errors import VprError
from vpr.sources.assembly import FrameAssembler, PendingFrame
from vpr.sources.calibration import Calibration
from vpr.sources.roles import COMPANIONS, role_of
from vpr.sources.topic_names import namespace, without_transport

_PER_CAMERA = (*(f"{role}_topic" for role in COMPANIONS), "camera_frame")
_MOST_CAMERAS = 16


def listed(setting: str | None) -> list[str]:
    return [entry.strip() for entry in setting.split(",")] if setting else []


def input_name(sensor: str, role: str) -> str:
    return f"{sensor} {role}" if sensor and role in ("image", *COMPANIONS) else role


def rig_calibrations(first: Calibration, topics: Sequence[str]) -> dict[str, Calibration]:
    """For the camera on each image topic, by its name; its settings name only its own topics."""
    cameras = [without_transport(topic).strip("/") for topic in topics]
    if len(set(cameras)) < len(cameras) or len(cameras) > _MOST_CAMERAS or not all(cameras):
        raise VprError(
            f"source.image_topic takes up to {_MOST_CAMERAS} different topics, with commas between"
        )
    lists = {key: listed(getattr(first.settings, key)) for key in _PER_CAMERA}
    if longer := [key for key, entries in lists.items() if len(entries) > len(topics)]:
        raise VprError(f"source.{longer[0]} lists more cameras than source.image_topic; give one for each")
    if len(topics) <= 1:
        return {"": first}
    names = [namespace(topic) for topic in topics]
    calibrations = {}
    for index, name in enumerate(names if len(set(names) - {""}) == len(names) else cameras):
        own = {key: _entry(entries, index) for key, entries in lists.items()}
        settings = first.settings.model_copy(update=own | {"image_topic": topics[index]})
        calibrations[name] = Calibration(settings, first.note, topics)
    return calibrations


def _entry(entries: list[str], index: int) -> str | None:
    """A lone `none` holds for all. A camera that is left out has its topic chosen as usual."""
    return "none" if entries == ["none"] else next(iter(entries[index:]), "") or None


class RigAssembler:
    """A `FrameAssembler` for each camera. Their frames come out in the order of their stamps."""

    def __init__(self, calibrations: Mapping[str, Calibration], wait: float) -> None:
        self._wait, self._settings = wait, next(iter(calibrations.values())).settings
        self._cameras = {
            name: FrameAssembler(one.settings, (), wait, one) for name, one in calibrations.items()
        }
        self._ready: dict[str, deque[PendingFrame]] = {name: deque() for name in calibrations}
        self._reached, self._counts = dict.fromkeys(calibrations, -math.inf), dict.fromkeys(calibrations, 0)
        self.transforms = next(iter(self._cameras.values())).transforms

    def expect(self, inputs: Collection[str]) -> None:
        for sensor, camera in self._cameras.items():
            camera.expected = {role_of(name) for name in inputs if name == input_name(sensor, role_of(name))}

    def push(self, name: str, message: Any, received: float) -> None:
        sensor, _, role = name.rpartition(" ")
        for camera in [self._cameras[sensor]] if sensor else self._cameras.values():
            camera.push(role, message, received)

    def skip(self, name: str) -> None:
        self._cameras[name.rpartition(" ")[0]].skip()

    def take_oddities(self) -> Counter[str]:
        """Since the last call. Every camera hears the same odometry, so their counts do not add."""
        oddities = reduce(or_, (camera.oddities for camera in self._cameras.values()), Counter[str]())
        for camera in self._cameras.values():
            camera.oddities.clear()
        return oddities

    def pop(self, now: float = math.inf) -> list[PendingFrame]:
        """Their ids count the images of all the cameras."""
        for sensor, camera in self._cameras.items():
            self._ready[sensor].extend(camera.pop(now))
        frames = []
        while (sensor_due := self._due(now)) is not None:
            frame = self._ready[sensor_due].popleft()
            self._reached[sensor_due], self._counts[sensor_due] = frame.stamp, frame.id + 1
            frames.append(replace(frame, id=sum(self._counts.values()) - 1, sensor=sensor_due))
        return frames

    def _due(self, now: float) -> str | None:
        if not (heads := {sensor: ready[0] for sensor, ready in self._ready.items() if ready}):
            return None
        sensor = min(heads, key=lambda name: heads[name].stamp)
        longest_here = min(heads, key=lambda name: heads[name].received)
        if heads[longest_here].stamp - heads[sensor].stamp > self._settings.max_gap:  # A clock jumped back.
            return longest_here
        instant = heads[sensor].stamp - self._settings.pair_tolerance
        none_is_earlier = all(name in heads or reached >= instant for name, reached in self._reached.items())
        is_crowded = any(len(self._ready[name]) >= self._cameras[name].room for name in heads)
        is_overdue = not 0 <= now - heads[longest_here].received < self._wait
        return sensor if none_is_earlier or is_crowded or is_overdue else None
