"""The node as a localiser: the pose, tf and the path out, hints in, and loops for a back end."""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Path
from std_msgs.msg import String

from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import as_pose, invert, pose_vector
from vpr.jobs.live import Stream
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Candidate, Result
from vpr.ros.link import Middleware, message_class
from vpr.sampling import Thinned
from vpr.sources.messages import frame_of, pose_of

_PATH_POSES = 500
_STAMPS = 1 << 20  # Of the latest places, kept to the nanosecond.
_UNSTATED_VARIANCES = np.array([1.0] * 3 + [0.1] * 3)  # RViz gives none for z, roll and pitch.


class PoseOutputs:
    def __init__(self, link: Middleware, detector: LoopDetector) -> None:
        self._link, self._detector, self._settings = link, detector, detector.settings.node
        self._pose = link.advertise("pose", PoseWithCovarianceStamped, 1000)
        self._state, self._path = link.advertise("state", String, 10), link.advertise("path", Path, 1)
        self._edge = link.advertise("loop_edge", PoseWithCovarianceStamped, 1000)
        self._match = link.advertise("loop_match", Path, 1000)
        if self._settings.publish_tf:
            self._tf_kind = message_class("tf", "/tf", "tf2_msgs/TFMessage")
            self._tf = link.advertise("/tf", self._tf_kind, 1000)
        self._trail = Thinned[tuple[int, int | None, np.ndarray]](_PATH_POSES)  # Stamp, key and live pose.
        self._drawn: dict[int, Any] = {}  # The last path's poses, by stamp.
        self._last = "", -1  # The camera and the stamp of the last pose.
        self._keys, self._stamps = array("q"), array("q")

    def publish(self, stamp: Any, odometry_frame: str, frame: Frame, result: Result) -> None:
        nanoseconds, (state, pose, covariance, *_) = _nanoseconds(stamp), result.localisation
        if result.loop:
            self._publish_loop(nanoseconds, result.loop)
        if result.place:
            self._keys.append(result.place.key)
            self._stamps.append(nanoseconds)
            if len(self._keys) > _STAMPS:
                del self._keys[: _STAMPS // 2], self._stamps[: _STAMPS // 2]
        if self._link.listeners(self._state):
            self._state.publish(String(data=state))
        if pose is None or covariance is None:
            return
        # Of a rig's frames for one instant only the first goes out, as tf refuses a stamp that is not newer.
        if frame.sensor != self._last[0] and 0 <= self._last[1] - nanoseconds < 10**9:
            return
        self._last = frame.sensor, nanoseconds
        if result.place or self._detector.database.read_only:
            self._trail.offer(lambda: (nanoseconds, result.place.key if result.place else None, pose))
        map_frame = self._settings.map_frame
        if self._link.listeners(self._pose):
            self._pose.publish(_with_covariance(nanoseconds, map_frame, pose, covariance))
        if self._settings.publish_tf and frame.pose is not None:
            if odometry_frame == map_frame:
                raise VprError(f"the odometry is in {map_frame} already; set node.map_frame to another name")
            # Dated ahead, as listeners cannot extrapolate to the odometry's newer stamps.
            ahead = nanoseconds + round(1e9 * self._settings.transform_tolerance)
            message = _stamped(TransformStamped(child_frame_id=odometry_frame), ahead, map_frame)
            _fill(message.transform.translation, message.transform.rotation, pose @ invert(frame.pose))
            self._tf.publish(self._tf_kind(transforms=[message]))

    def _publish_loop(self, nanoseconds: int, loop: Candidate) -> None:
        if self._link.listeners(self._match):
            # A panorama's views follow the one key that is kept for it.
            at, pose = bisect_right(self._keys, loop.place.key) - 1, self._detector.graph.pose_of(loop.place)
            stamp = 1000 * max(round(1e6 * (loop.match_stamp or 0)), 0)
            if at >= 0 and (self._keys[at] == loop.place.key or abs(self._stamps[at] - stamp) <= 1000):
                stamp = self._stamps[at]
            match = self._pose_stamped(stamp, pose)
            self._match.publish(_stamped(Path(poses=[match]), nanoseconds, self._settings.map_frame))
        if self._link.listeners(self._edge) and (edge := loop.constraint and loop.constraint.body):
            self._edge.publish(_with_covariance(nanoseconds, "", edge.pose, np.linalg.inv(edge.information)))

    def publish_path(self) -> None:
        if not (self._link.listeners(self._path) and (trail := self._trail.items.copy())):
            return
        poses = {}
        for stamp, key, live in trail:
            found = None if key is None else self._detector.graph.placement(key)
            if found or key is None:
                poses[stamp] = found.pose if found else live
        # Messages are slow to make, and meanwhile the detector waits for the interpreter.
        map_frame = self._settings.map_frame
        drawn = {
            stamp: self._drawn.get(stamp) or _stamped(PoseStamped(), stamp, map_frame) for stamp in poses
        }
        vectors = pose_vector(np.reshape(list(poses.values()), (-1, 4, 4))).tolist() if poses else []
        for message, numbers in zip(drawn.values(), vectors, strict=True):
            _fill(message.pose.position, message.pose.orientation, numbers)
        self._drawn = drawn
        self._path.publish(_stamped(Path(poses=list(drawn.values())), trail[-1][0], map_frame))

    def _pose_stamped(self, nanoseconds: int, pose: np.ndarray | None) -> Any:
        message = _stamped(PoseStamped(), nanoseconds, "" if pose is None else self._settings.map_frame)
        _fill(message.pose.position, message.pose.orientation, np.eye(4) if pose is None else pose)
        return message


class Hints:
    """The inbox of `initialpose`."""

    def __init__(self, stream: Stream, say: Callable[[str], None]) -> None:
        self._stream, self._say, self.complain = stream, say, stream.complain

    def lose(self, count: int) -> None:
        pass

    def push(self, role: str, message: Any) -> None:
        map_frame = self._stream.detector.settings.node.map_frame
        try:
            if frame_of(message) not in ("", map_frame) or (numbers := pose_of(message)) is None:
                raise VprError(f"give a pose in the frame {map_frame}")
            pose = as_pose(numbers)
            stated = np.reshape(getattr(getattr(message, "pose", None), "covariance", np.zeros(36)), (6, 6))
            covariance = stated + np.diag(_UNSTATED_VARIANCES * (stated.diagonal() <= 0))
            self._stream.hint(pose, _turned(covariance, pose[:3, :3].T))
        except VprError as error:
            self.complain(f"the initial pose is ignored: {error}")
        else:
            self._say("initial pose: x {:.2f}, y {:.2f}, z {:.2f}".format(*pose[:3, 3]))


def _turned(covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """ROS states a covariance along the parent frame's axes, and vpr along the body's."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = rotation
    return both @ covariance @ both.T


def _with_covariance(nanoseconds: int, frame: str, pose: np.ndarray, covariance: np.ndarray) -> Any:
    message = _stamped(PoseWithCovarianceStamped(), nanoseconds, frame)
    _fill(message.pose.pose.position, message.pose.pose.orientation, pose)
    message.pose.covariance = _turned(covariance, pose[:3, :3]).ravel()
    return message


def _fill(position: Any, orientation: Any, pose: np.ndarray | list[float]) -> None:
    numbers = pose if isinstance(pose, list) else pose_vector(pose).tolist()
    position.x, position.y, position.z = numbers[:3]
    orientation.x, orientation.y, orientation.z, orientation.w = numbers[3:]


def _nanoseconds(stamp: Any) -> int:
    return stamp.to_nsec() if hasattr(stamp, "to_nsec") else stamp.sec * 10**9 + stamp.nanosec


def _stamped(message: Any, nanoseconds: int, frame: str) -> Any:
    stamp, message.header.frame_id = message.header.stamp, frame
    if hasattr(stamp, "to_nsec"):
        stamp.secs, stamp.nsecs = divmod(nanoseconds, 10**9)
    else:
        stamp.sec, stamp.nanosec = divmod(nanoseconds, 10**9)
    return message
