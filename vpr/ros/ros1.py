"""The link to rospy."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import genpy
import rospy
from std_srvs.srv import Trigger

from vpr.config import Settings
from vpr.errors import VprError
from vpr.ros.link import Inbox, message_class


class RosLink:
    def __init__(self, arguments: list[str]) -> None:
        rospy.init_node("vpr", ["vpr", *arguments], disable_signals=True)
        self.name, self._parameters = rospy.get_name(), rospy.get_param("~", {})
        # The master would keep those of the command line, and pass them to the next start too.
        for name in rospy.client.load_command_line_node_params(arguments):
            with suppress(KeyError):
                rospy.delete_param(f"~{name}")

    def parameters(self) -> dict[str, Any]:
        return self._parameters

    def adopt(self, settings: Settings) -> None:
        """Not written to the master: it would keep them, and pass them to the next node as the user's."""

    def resolve(self, topic: str, remap: bool = True) -> str:
        return rospy.resolve_name(topic) if remap else rospy.names.ns_join(rospy.get_namespace(), topic)

    def subscribe(self, role: str, topic: str, inbox: Inbox) -> None:
        def receive(raw: Any) -> None:
            try:
                message = message_class(role, topic, raw._connection_header["type"])().deserialize(raw._buff)
            except (VprError, genpy.DeserializationError) as error:
                inbox.complain(str(error)[:300])
            else:
                inbox.push(role, message)

        # Without a queue of its own, rospy hands over every message, so that every drop is counted.
        rospy.Subscriber(topic, rospy.AnyMsg, receive, buff_size=1 << 22, tcp_nodelay=True)

    def advertise(self, name: str, kind: Any, depth: int) -> Any:
        return rospy.Publisher(
            name if name[0] == "/" else f"~{name}", kind, queue_size=depth, tcp_nodelay=True
        )

    def listeners(self, publisher: Any) -> int:
        return publisher.get_num_connections()

    def serve(self, name: str, handler: Callable[[], tuple[bool, str]]) -> None:
        rospy.Service(f"~{name}", Trigger, lambda _: handler())

    def now(self) -> Any:
        return rospy.Time.now()

    def info(self, text: str) -> None:
        rospy.loginfo(text)

    def warn(self, text: str) -> None:
        rospy.logwarn(text)

    def spin(self, seconds: float) -> bool:
        time.sleep(seconds)  # rospy delivers on threads of its own.
        return not rospy.is_shutdown()

    def close(self) -> None:
        rospy.signal_shutdown("finished")
