"""Choosing between ROS 1 and ROS 2."""

import os
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile

from vpr.errors import VprError
from vpr.ros.link import Middleware

_REMEDY = "source its setup.bash, and make a virtual environment with --system-site-packages"


def connect(version: int | None, arguments: list[str]) -> Middleware:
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
        import_module("vpr.ros.node")  # It needs the message packages.
    except ImportError as error:
        raise VprError(
            f"ROS {chosen} cannot be imported ({str(error).splitlines()[0]}); {_REMEDY}"
        ) from error
    return adapter.RosLink(arguments)
