"""Bags of the RealSense SDK and Viewer. Their frame ids mean nothing, and their depth is not registered.

Each stream has `image/data`, one `info/camera_info`, and `tf/N`: the pose in it of reference stream N.
"""

import re
import struct

import numpy as np

from vpr.errors import VprError
from vpr.geometry import as_pose, invert
from vpr.sources.bags.bag import Bag, deserialize
from vpr.sources.camera_info import CameraInfo
from vpr.sources.registration import Registration
from vpr.sources.topic_names import namespace


def is_sdk(topic: str) -> bool:
    return bool(re.fullmatch(r"/?device_\d+/sensor_\d+/[^/]+/image/data", topic))


def pose_between(bag: Bag, image: str, other: str) -> np.ndarray | None:
    """The other stream's pose in the image's optical frame."""
    if namespace(image).split("/")[0] != namespace(other).split("/")[0]:
        return None
    ours, theirs = _references(bag, image), _references(bag, other)
    return next((ours[group] @ invert(theirs[group]) for group in ours if group in theirs), None)


def registration(bag: Bag, image: str, depth: str) -> Registration | None:
    pose, topic = pose_between(bag, image, depth), depth.replace("image/data", "info/camera_info")
    if pose is None or bag.types.get(topic) != "sensor_msgs/msg/CameraInfo" or not (info := bag.first(topic)):
        return None
    try:
        return Registration(CameraInfo.of(info), pose)
    except VprError:
        return None


def depth_scale(bag: Bag, depth: str) -> float | None:
    """Values in a metre. Newer bags put the unit after each image; all have it among the sensor's options."""
    unit = 0.0
    for _, channel, data in bag.messages([depth]):
        if deserialize(channel, data[:-4]):
            (unit,) = struct.unpack("<f", data[-4:])
        break
    option = re.compile(rf"/?{namespace(depth).rpartition('/')[0]}/option/Depth.Units/value")
    for topic, kind in bag.types.items():
        if not unit > 0 and option.fullmatch(topic) and kind == "std_msgs/msg/Float32":
            unit = getattr(bag.first(topic), "data", 0.0)
    return 1 / unit if 1e-6 < unit < 1 else None


def _references(bag: Bag, image: str) -> dict[str, np.ndarray]:
    poses = {}
    for topic, kind in bag.types.items():
        stream, _, group = topic.strip("/").rpartition("/tf/")
        if (
            stream == namespace(image)
            and kind == "geometry_msgs/msg/Transform"
            and (sent := bag.first(topic))
        ):
            shift, turn = sent.translation, sent.rotation
            numbers = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
            if np.isfinite(numbers).all() and abs(np.linalg.norm(numbers[3:]) - 1) < 0.05:
                poses[group] = as_pose(numbers)
    return poses
