"""Frames from a bag."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from vpr.config.source import SourceSettings
from vpr.frame import Frame
from vpr.sources.assembly import PendingFrame
from vpr.sources.bags import realsense
from vpr.sources.bags.bag import Bag, deserialize
from vpr.sources.bags.topics import choose_topics
from vpr.sources.calibration import Calibration
from vpr.sources.packets import VideoTopics
from vpr.sources.rig import RigAssembler, input_name
from vpr.sources.roles import role_of
from vpr.sources.source import UNREADABLE, Entry, Source


class BagSource(Source):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        if path.name == "metadata.yaml":
            self.name = path.resolve().parent.name
        self._bag = Bag(path)
        try:
            self.roles, self._calibrations, remarks = choose_topics(self._bag, self.calibration, str(path))
        except BaseException:
            self.close()
            raise
        topics = {role: topic for topic, role in self.roles.items()}
        self.notes[:] = [self._listing(topics), *self.notes, *remarks, *self._bag.notes]
        self.total = 0
        for sensor, calibration in self._calibrations.items():
            image, depth, right = (
                topics.get(input_name(sensor, role), "") for role in ("image", "depth", "right")
            )
            self.total += self._bag.counts[image]
            if realsense.is_sdk(image):
                self._read_realsense(calibration, image, depth, right)
        self._begin()

    def _listing(self, roles: Collection[str]) -> str:
        used = (
            f"{role} {topic}"
            for topic, role in self.roles.items()
            if role in roles and role not in ("tf", "tf_static")
        )
        return f"Topics: {', '.join(used)}."

    def _read_realsense(self, calibration: Calibration, image: str, depth: str, right: str) -> None:
        bag = self._bag
        if depth and realsense.is_sdk(depth):
            calibration.registration = realsense.registration(bag, image, depth)
            calibration.depth_scale = calibration.depth_scale or realsense.depth_scale(bag, depth)
        if right:
            calibration.left_from_right = realsense.pose_between(bag, image, right)

    def _begin(self) -> None:
        self._assembler = RigAssembler(self._calibrations, self.settings.max_gap)
        self._assembler.expect(self.roles.values())
        self._sound: Counter[str] = Counter()  # Messages, by topic.
        self._tally: Counter[str] = Counter()  # Frames, by what they came with.
        self._used: set[str] = set()  # Companions that have served a frame.
        self._problems: Counter[str] = Counter()

    def close(self) -> None:
        self._bag.close()

    def entries(self) -> Iterator[Entry]:
        self._begin()
        for pending in self._assemble(self._assembler):
            yield Entry(pending.id, pending.stamp, partial(self._load, pending), sensor=pending.sensor)

    def _assemble(self, assembler: RigAssembler) -> Iterator[PendingFrame]:
        # What is latched holds from the start, however late the recorder received it.
        for topic, role in self.roles.items():
            if role == "tf_static" or role.endswith("camera_info"):
                stored = islice(self._bag.messages([topic]), 1000 if role == "tf_static" else 1)
                for time, channel, data in stored:
                    if (message := deserialize(channel, data)) is not None:
                        assembler.push(role, message, time / 1e9)
        videos = VideoTopics()
        for time, channel, data in self._bag.messages(self.roles):
            role, message = self.roles[channel.topic], deserialize(channel, data)
            if message is not None:
                self._sound[channel.topic] += 1
                for decoded in videos.decode(role, message):
                    assembler.push(role, decoded, time / 1e9)
                yield from assembler.pop(time / 1e9)
            elif role_of(role) == "image":
                assembler.skip(role)
                self.skip(UNREADABLE)
        for role, picture in videos.finish():
            assembler.push(role, picture, time / 1e9)
        yield from assembler.pop()

    def _load(self, pending: PendingFrame) -> Frame:
        paired = set(pending.companions)
        frame = pending.decode(self.preferred_side)
        with self._lock:
            self._tally.update(["frames", *(input_name(frame.sensor, role) for role in ("image", *paired))])
            self._tally.update(odometry=frame.pose is not None, gps=frame.gps is not None)
            self._used.update(
                input_name(frame.sensor, role)
                for role, is_used in _uses(frame, pending.calibration).items()
                if is_used and role in pending.companions
            )
            if len(self._problems) < 10:
                self._problems.update(pending.problems)
        return frame

    def conclude(self) -> None:
        frames, assembler, sound = self._tally["frames"], self._assembler, self._sound
        used = self._used | {name for name in +self._tally if role_of(name) in ("image", "odometry", "gps")}
        if self._pose_path and self._tally["odometry"]:
            used.remove("odometry")
            self.note(f"The bag's odometry is not used, because {self._pose_path.name} gives the poses.")
        self.notes[0] = self._listing(used)
        for topic, role in self.roles.items():
            expected = max(self._bag.counts[topic], self._bag.promised[topic])
            if sound[topic] < expected:
                self.note(
                    f"{expected - sound[topic]} of {expected} messages on {topic} are missing or damaged."
                )
            sensor, _, kind = role.rpartition(" ")
            own = self._tally[input_name(sensor, "image")] if sensor else frames
            if kind in ("odometry", "gps", "depth", "right") and self._tally[role] < own:
                self.note(f"{topic} has nothing at the stamps of {own - self._tally[role]} of {own} frames.")
        if "odometry" not in self.roles.values() and (
            self._tally["odometry"] or self.settings.odometry_frame
        ):
            self.note(f"tf gives the poses of {self._tally['odometry']} of {frames} frames.")
        if self.settings.odometry_frame and not self._tally["odometry"]:
            self.note(f"The frames in tf are: {', '.join(assembler.transforms.frames()[:40]) or 'none'}.")
        for oddity, count in assembler.take_oddities().items():
            self.note(f"{count} {oddity}.")
        for problem, count in self._problems.items():
            self.note(f"In {count} frames, {problem}.")


def _uses(frame: Frame, calibration: Calibration) -> dict[str, bool]:
    """Which companions a frame's geometry rests on, if it has them."""
    camera = frame.camera
    stereo = bool(
        camera and camera.left_from_right is not None and frame.right is not None and frame.depth is None
    )
    return {
        "camera_info": not calibration.camera or (stereo and not calibration.right),
        "depth": frame.camera is not None,
        "right": stereo,
        "right_camera_info": stereo and not calibration.right,
    }
