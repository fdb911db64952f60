"""What the node needs of a ROS client library."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from typing import Any, Protocol

from vpr.config import Settings
from vpr.errors import VprError
from vpr.sources.roles import TYPES

TEXT_PARAMETERS = ("preset", "config", "map", "recording")

_REMEDY = "source its setup.bash, and make a virtual environment with --system-site-packages"


def message_class(role: str, topic: str, type_name: str) -> Any:
    """The class of what a publisher sends, if it is of use in this role."""
    package, *_, name = type_name.split("/")
    if f"{package}/msg/{name}" not in TYPES[role]:
        needed = " or ".join(TYPES[role]).replace("/msg/", "/")
        raise VprError(f"{topic} carries {type_name}, but {role} needs {needed}")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise VprError(f"{topic} cannot be used; install the ROS package {package}") from error


class Inbox(Protocol):
    def push(self, role: str, message: Any) -> None: ...
    def lose(self, count: int) -> None: ...
    def complain(self, problem: str) -> None: ...


class Publisher(Protocol):
    def publish(self, message: Any) -> None: ...


class Link(Protocol):
    name: str

    def parameters(self) -> dict[str, Any]:
        """Those that the user gave."""

    def adopt(self, settings: Settings) -> None:
        """Take note of the settings in force."""

    def resolve(self, topic: str, remap: bool = True) -> str: ...

    def subscribe(self, role: str, topic: str, inbox: Inbox) -> None:
        """With whichever of the role's types the publisher has."""

    def advertise(self, name: str, kind: Any, depth: int) -> Publisher:
        """A name without a leading slash is private to the node, as is a service's."""

    def listeners(self, publisher: Any) -> int: ...
    def serve(self, name: str, handler: Callable[[], tuple[bool, str]]) -> None: ...
    def now(self) -> Any: ...
    def info(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...

    def spin(self, seconds: float) -> bool:
        """Deliver messages for a while. False once ROS has told the node to stop."""

    def close(self) -> None: ...


def connect(version: int | None, arguments: list[str]) -> Link:
    """Join the ROS of this version; by default the one that is sourced, else the one that is installed."""
    for argument in takewhile(lambda argument: argument != "--ros-args", arguments):
        if ":=" not in argument:
            raise VprError(f"{argument!r} is neither an option nor a ROS argument; see `vpr node --help`")
    installed = [number for number, module in ((2, "rclpy"), (1, "rospy")) if find_spec(module)]
    chosen = str(version or os.environ.get("ROS_VERSION") or next(iter(installed), ""))
    if not chosen:
        raise VprError(f"neither ROS 2 (rclpy) nor ROS 1 (rospy) is found; {_REMEDY}")
    try:
        adapter = import_module("vpr.ros.ros1" if chosen == "1" else "vpr.ros.ros2")
        import_module("vpr.ros.outputs")
        import_module("vpr.ros.localisation")
    except ImportError as error:
        raise VprError(
            f"ROS {chosen} cannot be imported ({str(error).splitlines()[0]}); {_REMEDY}"
        ) from error
    return adapter.RosLink(arguments)
