"""Frames from a bag."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from vpr.config.source import SourceSettings
from vpr.frame import Frame
from vpr.sources.assembly import FrameAssembler, PendingFrame, is_rectified
from vpr.sources.bags.bag import Bag, deserialize
from vpr.sources.bags.topics import choose_topics
from vpr.sources.source import UNREADABLE, Entry, Source


class BagSource(Source):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        if path.name == "metadata.yaml":
            self.name = path.resolve().parent.name
        self._bag = Bag(path)
        try:
            self.roles, remarks = choose_topics(self._bag, settings, str(path))
        except BaseException:
            self.close()
            raise
        self.notes += remarks + self._bag.notes
        self.topic = next(topic for topic, role in self.roles.items() if role == "image")
        self.total = self._bag.counts[self.topic]
        self._begin()

    def _begin(self) -> None:
        settings, rectified = self.settings, is_rectified(self.topic)
        self._assembler = FrameAssembler(settings, self.roles.values(), settings.max_gap, rectified)
        self._sound: Counter[str] = Counter()  # Messages, by topic.
        self._tally: Counter[str] = Counter()  # Frames, by what they came with.
        self._problems: Counter[str] = Counter()

    def close(self) -> None:
        self._bag.close()

    def entries(self) -> Iterator[Entry]:
        self._begin()
        for pending in self._assemble(self._assembler):
            yield Entry(pending.id, pending.stamp, partial(self._load, pending))

    def _assemble(self, assembler: FrameAssembler) -> Iterator[PendingFrame]:
        # What is latched holds from the start, however late the recorder received it.
        for topic, role in self.roles.items():
            if role == "tf_static" or role.endswith("camera_info"):
                stored = islice(self._bag.messages([topic]), 1000 if role == "tf_static" else 1)
                for time, channel, data in stored:
                    if (message := deserialize(channel, data)) is not None:
                        assembler.push(role, message, time / 1e9)
        for time, channel, data in self._bag.messages(self.roles):
            role, message = self.roles[channel.topic], deserialize(channel, data)
            if message is not None:
                self._sound[channel.topic] += 1
                assembler.push(role, message, time / 1e9)
                yield from assembler.pop(time / 1e9)
            elif role == "image":
                assembler.skip()
                self.skip(UNREADABLE)
        yield from assembler.pop()

    def _load(self, pending: PendingFrame) -> Frame:
        frame = pending.decode(self.preferred_side)
        with self._lock:
            self._tally.update(["frames", *pending.companions])
            self._tally.update(odometry=frame.pose is not None, gps=frame.gps is not None)
            if len(self._problems) < 10:
                self._problems.update(pending.problems)
        return frame

    def conclude(self) -> None:
        frames, assembler, sound = self._tally["frames"], self._assembler, self._sound
        for topic, role in self.roles.items():
            expected = max(self._bag.counts[topic], self._bag.promised[topic])
            if sound[topic] < expected:
                self.note(
                    f"{expected - sound[topic]} of {expected} messages on {topic} are missing or damaged."
                )
            if role in ("odometry", "gps", "depth", "right") and self._tally[role] < frames:
                self.note(
                    f"{topic} has nothing at the stamps of {frames - self._tally[role]} of {frames} frames."
                )
        if "odometry" not in self.roles.values() and (
            self._tally["odometry"] or self.settings.odometry_frame
        ):
            self.note(f"tf gives the poses of {self._tally['odometry']} of {frames} frames.")
        if self.settings.odometry_frame and not self._tally["odometry"]:
            self.note(f"The frames in tf are: {', '.join(assembler.transforms.frames()[:40]) or 'none'}.")
        for oddity, count in assembler.oddities.items():
            self.note(f"{count} {oddity}.")
        for problem, count in self._problems.items():
            self.note(f"In {count} frames, {problem}.")
