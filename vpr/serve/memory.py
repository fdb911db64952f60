"""Memory that a client shares, which spares its pixels two copies through the kernel."""

import fcntl
import mmap
import os
import socket
from array import array
from contextlib import suppress

import numpy as np

from vpr.serve.protocol import MAX_PIXEL_BYTES

_GET_SEALS, _SEAL_SHRINK = 1034, 2  # Linux's. A Python that was built on an old system does not name them.


def offered_memory(connection: socket.socket) -> np.ndarray | None:
    """What comes with the first message, which is left unread."""
    descriptors = array("i")
    for _, kind, data in connection.recvmsg(1, socket.CMSG_LEN(descriptors.itemsize), socket.MSG_PEEK)[1]:
        if kind == socket.SCM_RIGHTS:
            descriptors.frombytes(data)
    for descriptor in descriptors:
        try:
            with suppress(OSError, ValueError):
                # To read memory that has shrunk would kill the server.
                if fcntl.fcntl(descriptor, _GET_SEALS) & _SEAL_SHRINK:
                    size = min(os.fstat(descriptor).st_size, MAX_PIXEL_BYTES)
                    return np.frombuffer(mmap.mmap(descriptor, size), np.uint8)
        finally:
            os.close(descriptor)
    return None
