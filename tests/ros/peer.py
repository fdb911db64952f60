"""The rest of the robot, in a process of its own: `python peer.py 1|2`.

It prints what the node publishes as JSON lines, and takes commands as JSON lines.
It shares no code with the node.
"""

import json
import sys
import threading
import time
from array import array
from importlib import import_module
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

TOPICS = {
    "/vpr/loops": DiagnosticArray,
    "/vpr/candidates": DiagnosticArray,
    "/diagnostics": DiagnosticArray,
    "/vpr/markers": MarkerArray,
    "/vpr/pair": Image,
    "/vpr/pose": PoseWithCovarianceStamped,
    "/vpr/loop_edge": PoseWithCovarianceStamped,
    "/vpr/loop_match": PathMessage,
    "/vpr/path": PathMessage,
    "/vpr/state": String,
    "/tf": TFMessage,
}


def say(kind, content):
    sys.stdout.write(json.dumps([kind, content]) + "\n")
    sys.stdout.flush()


def stamped(header, position=None, turn=None):
    stamp = header.stamp
    nanoseconds = stamp.to_nsec() if hasattr(stamp, "to_nsec") else stamp.sec * 10**9 + stamp.nanosec
    pose = position and [position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w]
    return {"nanoseconds": nanoseconds, "frame": header.frame_id, "pose": pose}


def initial_pose(x):
    message = PoseWithCovarianceStamped()
    message.header.frame_id, message.pose.pose.position.x, message.pose.pose.orientation.w = "map", x, 1.0
    return message


def hear(topic, message):
    if isinstance(message, String):
        content = message.data
    elif isinstance(message, TFMessage):
        (one,) = message.transforms
        content = stamped(one.header, one.transform.translation, one.transform.rotation) | {
            "child": one.child_frame_id
        }
    elif isinstance(message, PoseWithCovarianceStamped):
        content = stamped(message.header, message.pose.pose.position, message.pose.pose.orientation)
        content["covariance"] = list(message.pose.covariance)
    elif isinstance(message, PathMessage):
        poses = [stamped(one.header, one.pose.position, one.pose.orientation) for one in message.poses]
        content = stamped(message.header) | {"poses": poses}
    elif isinstance(message, Image):
        content = {"shape": [message.height, message.width, 3], "bytes": len(message.data)}
    elif isinstance(message, MarkerArray):
        content = [
            [m.ns, m.id, m.header.frame_id, [[p.x, p.y, p.z] for p in m.points]] for m in message.markers
        ]
    else:
        stamp = message.header.stamp
        seconds = stamp.to_sec() if hasattr(stamp, "to_sec") else stamp.sec + stamp.nanosec / 1e9
        content = [
            {"stamp": seconds, "text": status.message, "ok": status.level == status.OK}
            | {pair.key: pair.value for pair in status.values}
            for status in message.status
        ]
    say(topic, content)


def until(condition):
    while not condition():
        time.sleep(0.02)


class Ros1:
    def __init__(self):
        self.rospy = import_module("rospy")
        self.rospy.init_node("peer", disable_signals=True)
        for topic, kind in TOPICS.items():
            self.rospy.Subscriber(topic, kind, lambda message, topic=topic: hear(topic, message))

    def call(self, service):
        self.rospy.wait_for_service(service)
        response = self.rospy.ServiceProxy(service, Trigger)()
        return response.success, response.message

    def rubbish(self, topic):
        self.publisher = self.rospy.Publisher(topic, CompressedImage, queue_size=1, latch=True)
        self.publisher.publish(CompressedImage(format="jpeg", data=b"rubbish"))

    def hint(self, x):
        self.publisher = self.rospy.Publisher(
            "/initialpose", PoseWithCovarianceStamped, queue_size=1, latch=True
        )
        self.publisher.publish(initial_pose(x))


class Ros2:
    def __init__(self):
        import rclpy

        rclpy.init()
        self.node, self.publishers = rclpy.create_node("peer"), {}
        for topic, kind in TOPICS.items():
            self.node.create_subscription(
                kind, topic, lambda message, topic=topic: hear(topic, message), 1000
            )
        threading.Thread(target=rclpy.spin, args=(self.node,), daemon=True).start()

    def _ask(self, kind, service, request):
        client = self.node.create_client(kind, service)
        client.wait_for_service()
        return client.call(request)

    def call(self, service):
        response = self._ask(Trigger, service, Trigger.Request())
        return response.success, response.message

    def parameter(self, name):
        from rcl_interfaces.srv import GetParameters
        from rclpy.parameter import parameter_value_to_python

        response = self._ask(GetParameters, "/vpr/get_parameters", GetParameters.Request(names=[name]))
        return parameter_value_to_python(response.values[0])

    def rubbish(self, topic):
        self.publishers[topic].publish(CompressedImage(format="jpeg", data=b"rubbish"))

    def hint(self, x):
        self.hints = self.node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
        until(self.hints.get_subscription_count)
        self.hints.publish(initial_pose(x))

    def send(self, topic, kind, reliable, shape=None):
        """One message, once the node listens: an image of this shape, or else a pose."""
        package, name = kind.split("/")
        message = getattr(import_module(f"{package}.msg"), name)()
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, self._qos(reliable))
            until(self.publishers[topic].get_subscription_count)
        message.header.stamp = self.node.get_clock().now().to_msg()
        if shape:
            message.height, message.width, message.step, message.encoding = *shape, 3 * shape[1], "bgr8"
            message.data = array("B", bytes(3 * shape[0] * shape[1]))
        self.publishers[topic].publish(message)

    def _qos(self, reliable):
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return QoSProfile(depth=1000, reliability=policy)

    def play(self, bag, reliable, period, images):
        """The bag's first images, one each `period`, with what comes between them."""
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from rosbags.highlevel import AnyReader

        with AnyReader([Path(bag)]) as reader:
            for connection in [] if self.publishers else reader.connections:
                package, _, name = connection.msgtype.split("/")
                kind, qos = getattr(import_module(f"{package}.msg"), name), self._qos(reliable)
                if connection.topic == "/tf_static":
                    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
                self.publishers[connection.topic] = self.node.create_publisher(kind, connection.topic, qos)
            until(lambda: all(publisher.get_subscription_count() for publisher in self.publishers.values()))
            for connection, _, raw in reader.messages():
                self.publishers[connection.topic].publish(bytes(raw))
                if connection.topic.split("/")[2:3] == ["image_raw"]:
                    time.sleep(period)
                    if not (images := images - 1):
                        break


if __name__ == "__main__":
    peer = {"1": Ros1, "2": Ros2}[sys.argv[1]]()
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        say("answer", getattr(peer, command)(*arguments))
