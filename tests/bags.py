"""Building ROS messages and writing bags of any shape, with rosbags' writers."""

import math
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

STORAGES = ("ros1", "sqlite3", "mcap")
LEVEL = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


@cache
def typestore(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        definition = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


class Messages:
    """Makes messages for one of STORAGES. Poses are x y z qx qy qz qw, stamps are seconds."""

    def __init__(self, storage="mcap"):
        self.store = typestore(storage == "ros1")

    def make(self, kind, **values):
        """Fields that are not given are zero or empty."""
        kind = kind if "/msg/" in kind else kind.replace("/", "/msg/")
        fields = {}
        for name, (node, detail) in self.store.fielddefs[kind][1]:
            if name.lower() in values:
                fields[name] = values[name.lower()]
            elif node == Nodetype.NAME:
                fields[name] = self.make(detail)
            elif node == Nodetype.BASE:
                fields[name] = "" if detail[0] == "string" else 0
            else:
                fields[name] = np.zeros(detail[1] if node == Nodetype.ARRAY else 0)
        return self.store.types[kind](**fields)

    def stamped(self, kind, stamp, frame, **values):
        seconds, nanoseconds = divmod(round(stamp * 1e6) * 1000, 10**9)
        time = self.make("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
        return self.make(kind, header=self.make("std_msgs/Header", stamp=time, frame_id=frame), **values)

    def image(self, stamp, pixels, encoding=None, frame="camera", padding=0, big_endian=False):
        """`pixels` are stored as they are."""
        stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
        rows = np.pad(
            stored.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=99
        )
        layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1]}
        layout |= {
            "encoding": encoding or ("mono8" if pixels.ndim == 2 else "bgr8"),
            "is_bigendian": big_endian,
        }
        return self.stamped("sensor_msgs/Image", stamp, frame, data=rows.ravel(), **layout)

    def compressed(self, stamp, data, format="jpeg", frame="camera"):
        data = np.frombuffer(data, np.uint8)
        return self.stamped("sensor_msgs/CompressedImage", stamp, frame, format=format, data=data)

    def camera_info(self, stamp, shape, focal=100.0, baseline=0.0, frame="camera", **values):
        matrix = np.array([[focal, 0, (shape[1] - 1) / 2], [0, focal, (shape[0] - 1) / 2], [0, 0, 1]])
        projection = np.column_stack([matrix, (-focal * baseline, 0, 0)])
        plain = {"k": matrix.ravel(), "p": projection.ravel(), "r": np.eye(3).ravel(), "d": np.zeros(5)}
        plain |= {"height": shape[0], "width": shape[1], "distortion_model": "plumb_bob"}
        return self.stamped("sensor_msgs/CameraInfo", stamp, frame, **plain | values)

    def fix(self, stamp, latitude, longitude, altitude=math.nan, status=0, variances=None):
        return self.stamped(
            "sensor_msgs/NavSatFix",
            stamp,
            "gps",
            status=self.make("sensor_msgs/NavSatStatus", status=status),
            latitude=latitude,
            longitude=longitude,
            altitude=altitude,
            position_covariance=np.diag(np.array(variances or (0, 0, 0), float)).ravel(),
            position_covariance_type=2 if variances else 0,
        )

    def _parts(self, pose, position):
        numbers = [*map(float, pose), *LEVEL[len(pose) :]]
        types = self.store.types
        return types[f"geometry_msgs/msg/{position}"](*numbers[:3]), types["geometry_msgs/msg/Quaternion"](
            *numbers[3:]
        )

    def _pose(self, pose):
        return self.store.types["geometry_msgs/msg/Pose"](*self._parts(pose, "Point"))

    def odometry(self, stamp, pose, frame="odom", child="base_link"):
        located = self.make("geometry_msgs/PoseWithCovariance", pose=self._pose(pose))
        return self.stamped("nav_msgs/Odometry", stamp, frame, child_frame_id=child, pose=located)

    def pose_stamped(self, stamp, pose, frame="odom"):
        return self.stamped("geometry_msgs/PoseStamped", stamp, frame, pose=self._pose(pose))

    def tf(self, stamp, *links):
        """Each link is a parent, a child and a pose."""
        transforms = []
        for parent, child, pose in links:
            transform = self.store.types["geometry_msgs/msg/Transform"](*self._parts(pose, "Vector3"))
            kind = "geometry_msgs/TransformStamped"
            transforms.append(self.stamped(kind, stamp, parent, child_frame_id=child, transform=transform))
        return self.make("tf2_msgs/TFMessage", transforms=transforms)


def write_bag(path, storage, messages, compression=None, tails=None):
    """`messages` are (topic, seconds of arrival, message).

    `compression` is bz2 or lz4 for ros1; file or message for ROS 2; storage for mcap.
    `tails` are bytes to put after each message, by topic.
    """
    store = typestore(storage == "ros1")
    if storage == "ros1":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        serialize = store.serialize_cdr
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD
            )
    connections = {}
    with writer:
        for topic, received, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = bytes(serialize(message, kind)) + (tails or {}).get(topic, b"")
            writer.write(connections[topic], round(received * 1e6) * 1000, data)
    return path


def write_image_bag(path, storage, files, raw=False, rate=10.0, start=1000.0):
    """Image files as /camera/image_raw or, byte for byte, as /camera/image_raw/compressed."""
    make = Messages(storage)

    def messages():
        for index, file in enumerate(files):
            stamp = start + index / rate
            if raw:
                yield "/camera/image_raw", stamp, make.image(stamp, cv2.imread(str(file)))
            else:
                yield "/camera/image_raw/compressed", stamp, make.compressed(stamp, file.read_bytes())

    return write_bag(path, storage, messages())
