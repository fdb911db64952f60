"""The link to rospy."""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import genpy
import rosgraph
import rosgraph.roslogging
import rospy
from std_srvs.srv import Trigger

from vpr.config import Settings
from vpr.config.loading import parse_yaml
from vpr.errors import VprError
from vpr.ros.link import TEXT_PARAMETERS, Inbox, message_class


class RosLink:
    def __init__(self, arguments: list[str]) -> None:
        # Noetic's own searches the stack for ever on Python 3.11 and later.
        rosgraph.roslogging.RospyLogger.findCaller = logging.Logger.findCaller
        _refuse_a_name_in_use(rospy.get_namespace() + rospy.names.get_mappings().get("__name", "vpr"))
        # rospy would leave these on the master, for the next start, and fail on one that looks like a date.
        private = [argument for argument in arguments if argument[0] == "_" and argument[1] != "_"]
        rest = [argument for argument in arguments if argument not in private]
        rospy.init_node("vpr", ["vpr", *rest], disable_signals=True)
        self.name, self._parameters = rospy.get_name(), rospy.get_param("~", {})
        for argument in private:
            name, _, text = argument[1:].partition(":=")
            *sections, last = name.split("/")
            section = self._parameters
            for part in sections:
                if not isinstance(section.get(part), dict):
                    section[part] = {}
                section = section[part]
            section[last] = text if name in TEXT_PARAMETERS or not text else parse_yaml(text, f"_{name}")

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


def _refuse_a_name_in_use(name: str) -> None:
    """The master would shut the other node down. It also lists nodes that have crashed, so knock."""
    with suppress(OSError, rosgraph.MasterException):
        address = urlsplit(rosgraph.Master(name).lookupNode(name))
        socket.create_connection((address.hostname, address.port), timeout=2).close()
        raise VprError(
            f"the node {name} is already running; launch this one with name:=OTHER, or give it __name:=OTHER"
        )
