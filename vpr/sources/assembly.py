"""Pairs images with what other sensors saw at the same header stamp. Bags and live nodes share it."""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame, same_aspect
from vpr.geometry import GpsFix
from vpr.sources import messages
from vpr.sources.calibration import Calibration
from vpr.sources.camera_info import CameraInfo, reconciled
from vpr.sources.roles import COMPANIONS
from vpr.sources.timeline import Timeline, fix_at, nearest
from vpr.sources.transforms import TransformTree, pose_at

MAX_HELD_BYTES = 128 << 20  # For each of the image, depth and right streams.
MAX_HELD_IMAGES = 256

_BODY_FRAMES = ("base_link", "base_footprint", "body", "base")
_NAMES = {
    "camera_info": "CameraInfo",
    "right_camera_info": "right CameraInfo",
    "depth": "depth image",
    "right": "right image",
}
_FROZEN_AFTER = 1.0  # Seconds for which a stamp may repeat before its clock counts as stopped.

Decoded = TypeVar("Decoded")


@dataclass(eq=False, slots=True)
class PendingFrame:
    """An image message and its companions. Nothing is decoded yet, so dropping it costs nothing."""

    message: Any
    id: int  # How many images came before it.
    stamp: float
    received: float
    calibration: Calibration
    pose: np.ndarray | None = None
    gps: GpsFix | None = None
    companions: dict[str, Any] = field(default_factory=dict)  # Messages by role.
    body_from_camera: np.ndarray | None = None
    left_from_right: np.ndarray | None = None  # According to tf.
    odometry_frame: str | None = None  # If the pose came from tf.
    sensor: str = ""
    problems: list[str] = field(default_factory=list)  # Why `decode` left a companion out.

    def decode(self, preferred_side: int | None = None) -> Frame:
        """Raises VprError if the image itself is unreadable. Safe to call from any thread."""
        measured = self.companions or self.calibration.camera
        image = messages.image_of(self.message, None if measured else preferred_side)
        right = self._companion("right", messages.image_of)
        own = self._companion("camera_info", lambda info: self._own_camera(info, image, right))
        camera = self.calibration.camera_for(image, right, own, self.body_from_camera, self.left_from_right)
        if right is not None and not (camera and camera.right and camera.left_from_right is not None):
            self.problems.append(
                "neither CameraInfo, tf nor source.calibration gives the right camera and its pose"
            )
            right = right if right.shape[:2] == image.shape[:2] else None
        depth = self._companion("depth", lambda message: self._depth(message, image, camera))
        return Frame(
            image, self.stamp, self.id, self.pose, self.gps, depth, right, camera, sensor=self.sensor
        )

    def _companion(self, role: str, decode: Callable[[Any], Decoded]) -> Decoded | None:
        try:
            return decode(self.companions[role]) if role in self.companions else None
        except VprError as error:
            self.problems.append(f"the {_NAMES[role]} is not used: {error}")
            del self.companions[role]
            return None

    def _own_camera(self, message: Any, image: np.ndarray, right: np.ndarray | None) -> Camera:
        rectified, note = self.calibration.rectified, self.calibration.note
        info = CameraInfo.of(message)
        camera = info.fitted(image.shape, rectified, note)
        if right is None:
            return camera

        def with_right(message: Any) -> Camera:
            other = CameraInfo.of(message)
            pose, doubt = reconciled(info, other, rectified, self.left_from_right, note)
            second = other.fitted(right.shape, rectified, note)
            return replace(camera, right=second, left_from_right=pose, other_scale=doubt)

        return self._companion("right_camera_info", with_right) or camera

    def _depth(self, message: Any, image: np.ndarray, camera: Camera | None) -> np.ndarray:
        depth, registration = (
            messages.depth_of(message, self.calibration.depth_scale),
            self.calibration.registration,
        )
        if registration:
            if camera is None or camera.model != "pinhole":
                raise VprError("registering it takes a calibrated pinhole camera")
            depth = registration.apply(depth, camera, image.shape)
        elif not same_aspect(depth.shape, image.shape):
            raise VprError("it has another shape than the camera's; use registered depth")
        if depth.shape == image.shape[:2]:
            return depth
        return cv2.resize(depth, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


class FrameAssembler:
    """`push` each message as it arrives, and `pop` the images that are complete. Not thread-safe.

    An image is held until every role in `expected` has reached its stamp, but at most for `wait` seconds
    on the clock of `received`. Every buffer is bounded, provided that `pop` follows each `push`.
    """

    def __init__(
        self,
        settings: SourceSettings,
        expected: Collection[str] = (),
        wait: float = 2.0,
        calibration: Calibration | None = None,
    ) -> None:
        self.settings, self.expected, self.wait = settings, set(expected), wait
        self.oddities: Counter[str] = Counter()  # Such as "image stamps are zero", with how often.
        self.calibration = calibration or Calibration(settings)
        self.transforms = TransformTree(settings.max_gap, settings.pose_tolerance)
        self._streams: dict[str, Timeline[Any]] = {
            "odometry": Timeline(),
            "gps": Timeline(),
            **{role: Timeline(MAX_HELD_IMAGES) for role in COMPANIONS},
        }
        self._reached: dict[str, float] = {}  # The last stamp of each role, valid message or not.
        self._repeating: dict[str, tuple[float, float]] = {}  # The last header stamp, and when it first came.
        self._waiting: deque[PendingFrame] = deque()
        self._complete: list[PendingFrame] = []
        self._room: dict[str, int] = {}  # How many images of each role may be held.
        self._count = 0
        self._odometry_child = ""

    def push(self, role: str, message: Any, received: float) -> None:
        """`received` is the time of arrival in seconds; it stands in for a stamp that is zero."""
        if role in ("tf", "tf_static"):
            self._push_transforms(message, received, static=role == "tf_static")
            return
        stamp = self._stamp(role, message, received)
        restarted = stamp < self._reached.get(role, -math.inf) - self.settings.max_gap
        self._reached[role] = stamp
        if restarted:
            self._restart(role, stamp)
        if role in ("image", "depth", "right"):
            self._room[role] = max(4, min(MAX_HELD_IMAGES, MAX_HELD_BYTES // max(1, len(message.data))))
        if role == "image":
            frame = PendingFrame(message, self._count, stamp, received, self.calibration)
            self._waiting.append(frame)
            self._count += 1
            return
        stream, value = self._streams[role], message
        if role == "odometry":
            value = messages.pose_of(message)
            self._odometry_child = getattr(message, "child_frame_id", "").lstrip("/")
        elif role == "gps":
            value = messages.fix_of(message)
        elif role in ("depth", "right"):
            stream.drop(max(0, len(stream.stamps) + 1 - self._room[role]))
        if value is None:
            self.oddities[f"{role} messages hold no valid position"] += 1
        else:
            stream.add(stamp, value)

    @property
    def room(self) -> int:
        """How many frames may be held."""
        return min(self._room.values())

    def skip(self) -> None:
        """Count an image that could not be pushed, so that later ones keep their numbers."""
        self._count += 1

    def pop(self, now: float = math.inf) -> list[PendingFrame]:
        """The images that need not wait any longer, oldest first. Without `now`, all of them."""
        while self._waiting:
            first = self._waiting[0]
            # Leave before the depth and right images that belong to it are pushed out.
            crowded = len(self._waiting) > self.room * 3 // 4
            if not (crowded or not 0 <= now - first.received < self.wait or self._has_all(first)):
                break
            self._settle()
        complete, self._complete = self._complete, []
        return complete

    def _push_transforms(self, message: Any, received: float, static: bool) -> None:
        for transform in message.transforms:
            if (pose := messages.pose_of(transform)) is None:
                self.oddities["tf transforms are invalid"] += 1
                continue
            parent, child = messages.frame_of(transform), transform.child_frame_id.lstrip("/")
            self.transforms.add(parent, child, messages.stamp_of(transform) or received, pose, static)

    def _stamp(self, role: str, message: Any, received: float) -> float:
        stamp = messages.stamp_of(message)
        last, since = self._repeating.get(role, (math.nan, received))
        if stamp != last:
            self._repeating[role] = stamp, received
        if role.endswith("camera_info"):
            return stamp or received
        if stamp == 0 and not (math.isnan(last) and received < _FROZEN_AFTER):  # A simulation starts at 0.
            self.oddities[f"{role} stamps are zero, so the time of arrival is used"] += 1
            return received
        if stamp == last and received - since > _FROZEN_AFTER:
            self.oddities[f"{role} stamps stand still, so the time since is added"] += 1
            return stamp + received - since
        if stamp <= last:
            self.oddities[f"{role} stamps {'repeat' if stamp == last else 'run backwards'}"] += 1
        return stamp

    def _restart(self, role: str, stamp: float) -> None:
        """A clock jumped back. Finish the images from before, and never pair across the jump."""
        horizon = stamp + self.settings.max_gap
        while self._waiting and (role == "image" or self._waiting[0].stamp > horizon):
            self._settle()
        for name, stream in self._streams.items():
            if name == role or (role == "image" and stream.latest > horizon and "info" not in name):
                stream.drop()
                self._reached[name] = stamp if name == role else -math.inf
        if role == "image":
            for stream in self.transforms.timelines():
                if stream.latest > horizon:
                    stream.drop()

    def _frames(self, image: Any) -> tuple[str | None, str, str]:
        """The tf frames of the odometry (None if poses do not come from tf), the body and the camera."""
        settings = self.settings
        camera = (settings.camera_frame or messages.frame_of(image)).lstrip("/")
        above = self.transforms.ancestry(camera)
        known = above if len(above) > 1 else self.transforms.frames()
        bodies = [frame for name in _BODY_FRAMES for frame in known if frame.rpartition("/")[2] == name]
        body = (settings.body_frame or self._odometry_child or next(iter(bodies), camera)).lstrip("/")
        if settings.odometry_frame:
            return settings.odometry_frame.lstrip("/"), body, camera
        if "odometry" in self.expected or "odometry" in self._reached or settings.odometry_topic:
            return None, body, camera
        # Only odometry by name: `map` jumps, `world` is often ground truth, and a root may be the robot.
        return (
            next((f for f in self.transforms.ancestry(body)[1:] if "odom" in f.lower()), None),
            body,
            camera,
        )

    def _has_all(self, frame: PendingFrame) -> bool:
        for role in self.expected - {"image", "tf", "tf_static"}:
            reached = self._reached.get(role, -math.inf)
            if role in ("depth", "right"):  # Stamped a little earlier, it is still this image's partner.
                reached += self.settings.pair_tolerance / 4
            if reached < frame.stamp and not (role.endswith("camera_info") and reached > -math.inf):
                return False
        if "tf" not in self.expected:
            return True
        odometry, body, camera = self._frames(frame.message)
        if not self.transforms.timelines():
            return False
        if odometry and self.transforms.latest(odometry, body) < frame.stamp:
            return False
        return not -math.inf < self.transforms.latest(body, camera) < frame.stamp

    def _settle(self) -> None:
        frame, settings, streams = self._waiting.popleft(), self.settings, self._streams
        odometry, body, camera = self._frames(frame.message)
        if odometry:
            frame.pose, frame.odometry_frame = self.transforms.lookup(odometry, body, frame.stamp), odometry
        else:
            frame.pose = pose_at(streams["odometry"], frame.stamp, settings.max_gap, settings.pose_tolerance)
        frame.gps = fix_at(streams["gps"], frame.stamp, settings.max_gap)
        for role in COMPANIONS:
            tolerance = math.inf if role.endswith("camera_info") else settings.pair_tolerance
            if (index := nearest(streams[role].stamps, frame.stamp, tolerance)) is not None:
                frame.companions[role] = streams[role].values[index]
                streams[role].drop(index)
        if "camera_info" in frame.companions or self.calibration.camera:
            # The body falls back to the camera's name when tf knows none. Only tf's own poses make that true.
            if body != camera or odometry or settings.body_frame or self._odometry_child:
                frame.body_from_camera = self.transforms.lookup(body, camera, frame.stamp, mounted=True)
            if "right" in frame.companions:
                right = messages.frame_of(frame.companions["right"])
                frame.left_from_right = self.calibration.left_from_right
                if right != camera:  # Stereo drivers often give both images the left one's frame.
                    frame.left_from_right = self.transforms.lookup(camera, right, frame.stamp, mounted=True)
        self._complete.append(frame)
