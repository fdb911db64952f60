"""What the node needs of a ROS client library."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

from vpr.config import Settings
from vpr.errors import VprError
from vpr.sources.roles import TYPES, role_of

TEXT_PARAMETERS = ("preset", "config", "map", "recording")


def message_class(role: str, topic: str, type_name: str) -> Any:
    """The class of what a publisher sends, if it is of use in this role."""
    package, *_, name = type_name.split("/")
    if f"{package}/msg/{name}" not in (types := TYPES[role_of(role)]):
        needed = " or ".join(types).replace("/msg/", "/")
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


class Middleware(Protocol):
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
