"""Receiving large images on ROS 2 from a camera that nobody has tuned.

Fast DDS sends through 512 KiB of the publisher's shared memory, which one raw image overruns. A subscriber
cannot enlarge that. It can ask for UDP instead, where the buffer is its own.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path

BUFFER_BYTES = 32 << 20

_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def prefer_udp() -> bool:
    """Call it before ROS starts. False if the user has set up Fast DDS, which is then left alone."""
    if any(map(os.environ.get, (*_PROFILES, "FASTDDS_BUILTIN_TRANSPORTS"))):
        return False
    if any(Path().glob("DEFAULT_FAST*_PROFILES.xml")):
        return False
    names = _PROFILES[1:] if os.environ.get("ROS_DISTRO", "") >= "kilted" else _PROFILES  # It renamed them.
    os.environ.update(dict.fromkeys(names, str(Path(__file__).with_name("fastdds.xml"))))
    return True


def enlarge_buffers() -> int:
    """Returns the bytes that the kernel allows. A profile cannot reach the sockets that ROS itself adds."""
    granted = BUFFER_BYTES
    for entry in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if entry.is_socket():
                with socket.socket(fileno=os.dup(int(entry.name))) as inbox:
                    if inbox.type == socket.SOCK_DGRAM:
                        inbox.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
                        # Linux reports twice what it grants.
                        granted = inbox.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
    return granted
