"""Messages on the socket. docs/serve.md is the specification."""

import socket
import struct
from collections.abc import Iterable, Mapping

import numpy as np

from vpr.errors import VprError

MAGIC = b"VPR1"  # The digit is the version.
MAX_TEXT_BYTES = 64 << 10
MAX_PIXEL_BYTES = 256 << 20

_PREFIX = struct.Struct("<4sII")

Block = Mapping[str, object]


def receive(connection: socket.socket) -> tuple[bytes, np.ndarray]:
    """The text and the pixels. EOFError if the client has gone. After a VprError, the stream is lost."""
    magic, text_size, pixel_size = _PREFIX.unpack(_read(connection, _PREFIX.size).tobytes())
    if magic != MAGIC:
        raise VprError(f"this server speaks {MAGIC.decode()}; use the client in `vpr serve --cpp`")
    if text_size > MAX_TEXT_BYTES or pixel_size > MAX_PIXEL_BYTES:
        limits = f"{MAX_TEXT_BYTES >> 10} KiB of text and {MAX_PIXEL_BYTES >> 20} MiB of pixels"
        raise VprError(f"a message holds at most {limits}")
    return _read(connection, text_size).tobytes(), _read(connection, pixel_size)


def parse(text: bytes) -> dict[str, str]:
    try:
        return dict(line.partition(" ")[::2] for line in text.decode().split("\n") if line)
    except UnicodeError as error:
        raise VprError("the text of a message must be UTF-8") from error


def send(connection: socket.socket, blocks: Iterable[Block]) -> None:
    text = "\n".join(
        "".join(f"{key} {_spell(value)}\n" for key, value in block.items() if value is not None)
        for block in blocks
    ).encode(errors="backslashreplace")
    connection.sendall(_PREFIX.pack(MAGIC, len(text), 0) + text)


def _spell(value: object) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(map(str, value.ravel().tolist()))
    return str(value).replace("\n", " ")  # A name in a map may hold anything.


def _read(connection: socket.socket, size: int) -> np.ndarray:
    data, filled = np.empty(size, np.uint8), 0
    while filled < size:
        if not (count := connection.recv_into(data[filled:].data, 0, socket.MSG_WAITALL)):
            raise EOFError
        filled += count
    return data
