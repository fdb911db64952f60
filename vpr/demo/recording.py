"""Recording frames as a real ROS bag, with the topics that a robot would publish."""

import dataclasses
import math
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

from vpr.camera import Camera
from vpr.frame import Frame
from vpr.geometry import GpsFix, pose_vector
from vpr.sources.bags.bag import standard_types

Storage = Literal["ros1", "sqlite3", "mcap"]
_BODY = "base_link"


def record_bag(
    frames: Iterable[Frame], path: Path, storage: Storage = "mcap", compressed: bool = True
) -> None:
    """Write stamped frames to a new file (ROS 1) or folder (ROS 2). Depth is rounded to millimetres."""
    messages = _Messages(storage == "ros1", compressed)
    store = messages.store
    writer: Any
    if storage == "ros1":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer, serialize = rosbag2.Writer(path, version=8, storage_plugin=plugin), store.serialize_cdr
    connections: dict[str, Any] = {}
    with writer:
        for frame in frames:
            assert frame.stamp is not None
            nanoseconds = 1000 * round(frame.stamp * 1e6)
            for topic, message in messages.of(frame, nanoseconds):
                kind = message.__msgtype__
                if topic not in connections:
                    options = _latched(storage) if topic == "/tf_static" else {}
                    connections[topic] = writer.add_connection(topic, kind, typestore=store, **options)
                writer.write(connections[topic], nanoseconds, serialize(message, kind))


def _latched(storage: Storage) -> dict[str, Any]:
    if storage == "ros1":
        return {"latching": 1}
    never = QosTime(0, 0)
    delivery = QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL
    return {"offered_qos_profiles": [Qos(*delivery, never, never, QosLiveliness.AUTOMATIC, never, False)]}


class _Messages:
    def __init__(self, ros1: bool, compressed: bool) -> None:
        self.store = standard_types(ros1)
        self._compressed = compressed
        self._stamp: Any = None
        self._mounts: dict[str, list[Any]] = {}  # Transforms, by camera.

    def of(self, frame: Frame, nanoseconds: int) -> Iterator[tuple[str, Any]]:
        """Topics and messages. The image comes last, so that a live reader has the rest by then."""
        before, self._stamp = self._stamp, self._make("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
        suffix, camera = "/compressed" if self._compressed else "", frame.camera
        name = frame.sensor or "camera"
        left, right = f"{name}_optical", f"{frame.sensor}_right_optical".lstrip("_")
        if camera and name not in self._mounts:
            links = [(_BODY, left, camera.body_from_camera), (left, right, camera.left_from_right)]
            self._mounts[name] = [self._transform(a, b, pose) for a, b, pose in links if pose is not None]
            if self._mounts[name]:  # Only the last message is latched, so it holds them all.
                yield "/tf_static", self._make("tf2_msgs/TFMessage", list(chain(*self._mounts.values())))
        if frame.pose is not None and self._stamp != before:
            yield "/odom", self._odometry(frame.pose)
        if frame.gps and self._stamp != before:
            yield "/gps/fix", self._fix(frame.gps)
        if camera:
            yield f"/{name}/camera_info", self._info(camera, frame.image, left)
        if frame.depth is not None:
            yield f"/{name}/depth/image_raw" + (suffix and "/compressedDepth"), self._depth(frame.depth, left)
        if frame.right is not None:
            if camera and camera.right and camera.left_from_right is not None:
                baseline = camera.left_from_right[0, 3]
                yield f"/{name}/right/camera_info", self._info(camera.right, frame.right, right, baseline)
            yield f"/{name}/right/image_raw" + suffix, self._image(frame.right, right)
        yield f"/{name}/image_raw" + suffix, self._image(frame.image, left)

    def _make(self, kind: str, *values: Any) -> Any:
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def _header(self, frame_id: str) -> Any:
        header: Any = self.store.types["std_msgs/msg/Header"]
        numbered = dataclasses.fields(header)[0].name == "seq"
        return header(*[0] * numbered, self._stamp, frame_id)

    def _image(self, image: np.ndarray, frame_id: str) -> Any:
        encoding = "mono8" if image.ndim == 2 else "bgr8"
        if not self._compressed:
            return self._raw(image, encoding, frame_id)
        data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].ravel()
        text = f"{encoding}; jpeg compressed {encoding}"
        return self._make("sensor_msgs/CompressedImage", self._header(frame_id), text, data)

    def _depth(self, depth: np.ndarray, frame_id: str) -> Any:
        millimetres = np.where(depth < 65.535, depth * 1000 + 0.5, 0).astype("<u2")
        if not self._compressed:
            return self._raw(millimetres, "16UC1", frame_id)
        data = np.frombuffer(
            struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", millimetres)[1].tobytes(), np.uint8
        )
        return self._make(
            "sensor_msgs/CompressedImage", self._header(frame_id), "16UC1; compressedDepth png", data
        )

    def _raw(self, image: np.ndarray, encoding: str, frame_id: str) -> Any:
        rows = np.ascontiguousarray(image).reshape(len(image), -1).view(np.uint8)
        layout = *image.shape[:2], encoding, 0, rows.shape[1]
        return self._make("sensor_msgs/Image", self._header(frame_id), *layout, rows.ravel())

    def _info(self, camera: Camera, image: np.ndarray, frame_id: str, baseline: float = 0.0) -> Any:
        fisheye, matrix = camera.model == "fisheye", np.asarray(camera.matrix, np.float64)
        pinhole = "plumb_bob" if len(camera.distortion) <= 5 else "rational_polynomial"
        model = {"fisheye": "equidistant", "pinhole": pinhole}.get(camera.model, camera.model)
        distortion = np.pad(camera.distortion, (0, max(0, 5 - fisheye - len(camera.distortion))))
        projection = np.column_stack([matrix, (-matrix[0, 0] * baseline, 0, 0)])
        region = self._make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        matrices = distortion, matrix.ravel(), np.eye(3).ravel(), projection.ravel()
        header = self._header(frame_id)
        return self._make("sensor_msgs/CameraInfo", header, *image.shape[:2], model, *matrices, 0, 0, region)

    def _parts(self, pose: np.ndarray, position: str) -> tuple[Any, Any]:
        numbers = pose_vector(pose).tolist()
        return self._make(position, *numbers[:3]), self._make("geometry_msgs/Quaternion", *numbers[3:])

    def _transform(self, parent: str, child: str, pose: np.ndarray) -> Any:
        transform = self._make("geometry_msgs/Transform", *self._parts(pose, "geometry_msgs/Vector3"))
        return self._make("geometry_msgs/TransformStamped", self._header(parent), child, transform)

    def _odometry(self, pose: np.ndarray) -> Any:
        body = self._make("geometry_msgs/Pose", *self._parts(pose, "geometry_msgs/Point"))
        zero, unknown = self._make("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.zeros(36)
        twist = self._make(
            "geometry_msgs/TwistWithCovariance", self._make("geometry_msgs/Twist", zero, zero), unknown
        )
        located = self._make("geometry_msgs/PoseWithCovariance", body, unknown)
        return self._make("nav_msgs/Odometry", self._header("odom"), _BODY, located, twist)

    def _fix(self, fix: GpsFix) -> Any:
        variances = np.nan_to_num(np.square([fix.sigma, fix.sigma, fix.vertical_sigma]))
        covariance = np.diag(variances).ravel(), 0 if math.isnan(fix.sigma) else 2  # Unknown, or diagonal.
        status = self._make("sensor_msgs/NavSatStatus", 0, 1)
        position = fix.latitude, fix.longitude, fix.altitude
        return self._make("sensor_msgs/NavSatFix", self._header(_BODY), status, *position, *covariance)
