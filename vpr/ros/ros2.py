"""The link to rclpy."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks  # Its own module differs in Humble.
from std_srvs.srv import Trigger

from vpr.config import Settings, listed_settings
from vpr.errors import VprError
from vpr.ros.link import Inbox, message_class
from vpr.ros.topics import likely_type
from vpr.ros.transport import enlarge_buffers, prefer_udp
from vpr.sources.roles import STILLS, VIDEOS, role_of

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
_AMPLE_BUFFER = 4 << 20


@dataclass
class _Input:
    role: str
    topic: str
    inbox: Inbox
    subscription: Any = None
    terms: tuple[Any, ...] = ()  # The subscription's type, reliability and durability.
    senders: tuple[bytes, ...] = ()
    number: int | None = None  # The last message's, as its publisher counts.

    def receive_numbered(self, message: Any, info: dict[str, Any]) -> None:
        """A gap in the numbers is what the transport lost or its queue overwrote."""
        last, self.number = self.number, info.get("publication_sequence_number")
        if last and self.number and self.number > last + 1 and len(self.senders) <= 1:
            self.inbox.lose(self.number - last - 1)
        self.inbox.push(self.role, message)


class RosLink:
    def __init__(self, arguments: list[str]) -> None:
        untuned = prefer_udp()
        try:
            rclpy.init(args=["vpr", *arguments], signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise VprError(
                f"ROS 2 did not start; check what follows --ros-args: {' '.join(str(error).split())}"
            ) from error
        self._node = rclpy.create_node("vpr", automatically_declare_parameters_from_overrides=True)
        self._buffer = enlarge_buffers() if untuned else _AMPLE_BUFFER
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._inputs: list[_Input] = []
        self.name = self._node.get_fully_qualified_name()

    def parameters(self) -> dict[str, Any]:
        given = self._node.get_parameters_by_prefix("")
        return {name: parameter.value for name, parameter in given.items() if not name.startswith(_ROS_OWN)}

    def adopt(self, settings: Settings) -> None:
        """Declare every setting, read-only, so that `ros2 param` can list and describe them."""
        self._settings = settings.node
        for key, value, meaning in listed_settings(settings):
            if self._node.has_parameter(key):
                self._node.undeclare_parameter(key)
            value = json.dumps(value) if isinstance(value, list | dict) else "" if value is None else value
            descriptor = ParameterDescriptor(description=meaning, read_only=True)
            self._node.declare_parameter(key, value, descriptor, ignore_override=True)

    def resolve(self, topic: str, remap: bool = True) -> str:
        try:
            return self._node.resolve_topic_name(topic, only_expand=not remap)
        except (RuntimeError, ValueError) as error:
            raise VprError(f"{topic!r} is no valid topic name; use letters, digits, _ and /") from error

    def subscribe(self, role: str, topic: str, inbox: Inbox) -> None:
        """A Discovery Server and ros1_bridge show a publisher only to its subscribers, so start with a guess.

        The guess is reliable: a publisher that it does match then loses nothing to a later change of terms.
        """
        self._inputs.append(wanted := _Input(role, topic, inbox))
        with suppress(VprError):  # A missing message package matters only once there is a publisher.
            if not self._node.count_publishers(topic):
                reliable = self._settings.reliability != "best_effort"
                self._listen(wanted, likely_type(role, topic), reliable, latched=role == "tf_static")

    def _follow(self, wanted: _Input) -> None:
        """A subscription must fit its publishers' type and QoS, so it is made anew when they differ."""
        publishers = self._node.get_publishers_info_by_topic(wanted.topic)
        senders = tuple(bytes(publisher.endpoint_gid) for publisher in publishers)
        if wanted.senders and senders != wanted.senders:
            wanted.number = None
        wanted.senders = senders
        if not publishers:
            return
        offers = [publisher.qos_profile for publisher in publishers]
        offered = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        reliable = {"auto": offered, "reliable": True, "best_effort": False}[self._settings.reliability]
        if reliable and not offered:
            wanted.inbox.complain(f"{wanted.topic} has a best-effort publisher; set node.reliability to auto")
        constant = wanted.role == "tf_static" or wanted.role.endswith("camera_info")
        latched = constant and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        self._listen(wanted, publishers[0].topic_type, reliable, latched)

    def _listen(self, wanted: _Input, type_name: str, reliable: bool, latched: bool) -> None:
        kind = message_class(wanted.role, wanted.topic, type_name)
        if wanted.terms == (kind, reliable, latched):
            return
        if wanted.subscription is not None:
            self._node.destroy_subscription(wanted.subscription)
        large = role_of(wanted.role) in ("image", "depth", "right") and type_name not in VIDEOS
        if type_name == STILLS[0] and not reliable and self._buffer < _AMPLE_BUFFER:
            self.warn(
                f"large images on {wanted.topic} may be lost, as they are sent best-effort; "
                f"run `sysctl -w net.core.rmem_max={_AMPLE_BUFFER}` as root, or publish them reliably"
            )
        qos = QoSProfile(
            depth=max(self._settings.queue_size, 5 if large else 100),
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        receive: Callable[..., None] = partial(wanted.inbox.push, wanted.role)
        if role_of(wanted.role) == "image" and hasattr(
            Subscription, "CallbackType"
        ):  # Humble passes no numbers.
            receive = wanted.receive_numbered
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # A wrong guess is put right.
        wanted.subscription = self._node.create_subscription(
            kind, wanted.topic, receive, qos, event_callbacks=quiet
        )
        wanted.terms = kind, reliable, latched

    def advertise(self, name: str, kind: Any, depth: int) -> Any:
        return self._node.create_publisher(kind, name if name[0] == "/" else f"~/{name}", depth)

    def listeners(self, publisher: Any) -> int:
        return publisher.get_subscription_count()

    def serve(self, name: str, handler: Callable[[], tuple[bool, str]]) -> None:
        def respond(_: Any, response: Any) -> Any:
            response.success, response.message = handler()
            return response

        self._node.create_service(Trigger, f"~/{name}", respond)

    def now(self) -> Any:
        return self._node.get_clock().now().to_msg()

    def info(self, text: str) -> None:
        self._node.get_logger().info(text)

    def warn(self, text: str) -> None:
        self._node.get_logger().warning(text)

    def spin(self, seconds: float) -> bool:
        for wanted in self._inputs:
            try:
                self._follow(wanted)
            except VprError as error:
                wanted.inbox.complain(str(error))
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            try:
                self._executor.spin_once(left)
            except (RuntimeError, UnicodeError) as error:  # rclpy could not convert a message.
                self._inputs[0].inbox.complain(f"a message was unreadable: {str(error)[:200]}")
        return rclpy.ok()

    def close(self) -> None:
        self._node.destroy_node()
        rclpy.try_shutdown()
