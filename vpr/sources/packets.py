"""H.264 and H.265 topics, whose messages can only be decoded in order. Bags and live nodes share it."""

import math
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.frame import MAX_IMAGE_PIXELS
from vpr.sources.h264 import FrameCounter
from vpr.sources.roles import role_of

# Each codec's spellings, as in `libx264` or `hevc;yuv420p;bgr8;bgr8`, and the start of a slice of a picture.
_CODECS = {
    "h264": (re.compile(r"(?i)[hx]\.?264|\bavc"), re.compile(rb"\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65]")),
    "hevc": (re.compile(r"(?i)[hx]\.?265|hevc"), re.compile(rb"\x00\x00\x01[\x00-\x3f]")),
}
# In H.265, a picture that follows a keyframe but needs what came before it. No later one needs it.
_LEADING = re.compile(rb"\x00\x00\x01[\x10\x12]")
_MAX_DELAY = 32  # Packets after which a decoder no longer holds a frame back.
_MAX_PREFIX_BYTES = 1 << 16
_SHORTEST_CYCLE = 16  # Of the numbers by which the codecs count frames.
_LONGEST_STRIDE = 4.5  # Periods by which reordering or jitter may bring a packet's stamp forward.


@dataclass(frozen=True, slots=True)
class Picture:
    """What became of one packet. It takes the place of an image message."""

    header: Any
    problem: str  # Why there is no frame, if there is none.
    frame: Any = None  # PyAV's.

    @property
    def data(self) -> range:
        """As long as the memory that it holds."""
        return range(sum(plane.buffer_size for plane in self.frame.planes) if self.frame else 0)

    def image(self) -> np.ndarray:
        if self.frame is None:
            raise VprError(self.problem)
        return np.ascontiguousarray(self.frame.to_ndarray(format="bgr24"))


class VideoTopics:
    """Turns each role's packets into Pictures, and lets other messages pass. Any thread may call it."""

    def __init__(self) -> None:
        self._decoders: dict[str, _Decoder] = {}
        self._lock = threading.Lock()

    def decode(self, role: str, message: Any) -> list[Any]:
        """In the order of display. A frame that later ones precede comes with one of those."""
        if role_of(role) not in ("image", "right"):
            return [message]
        spelling = getattr(message, "encoding", None) or getattr(message, "format", "")
        codec = next((codec for codec, (spellings, _) in _CODECS.items() if spellings.search(spelling)), None)
        if codec is None and not any(hasattr(message, name) for name in ("timestamp", "pts", "img_width")):
            return [message]
        if codec is None:
            return [Picture(header_of(message), f"the video is {spelling[:40]!r}; use H.264 or H.265")]
        with self._lock:
            if role not in self._decoders or self._decoders[role].codec != codec:
                self._decoders[role] = _Decoder(codec)
            return self._decoders[role].decode(header_of(message), bytes(message.data))

    def finish(self) -> list[tuple[str, Picture]]:
        """What is still held back at the end."""
        with self._lock:
            return [
                (role, picture) for role, decoder in self._decoders.items() for picture in decoder.restart()
            ]


def header_of(message: Any) -> Any:
    """Foxglove's messages hold a header's fields themselves."""
    if hasattr(message, "header"):
        return message.header
    return SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)


def seconds_of(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9 if hasattr(stamp, "sec") else stamp.secs + stamp.nsecs / 1e9


class _Decoder:
    def __init__(self, codec: str) -> None:
        import av

        self.codec, self._av = codec, av
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.options = {"err_detect": "explode", "max_pixels": str(MAX_IMAGE_PIXELS)}
        self._counter = FrameCounter() if codec == "h264" else None
        self._numbers = count()
        self._pending: dict[int, Picture] = {}  # By the packet's number.
        self._stamps: deque[float] = deque(maxlen=_MAX_DELAY)
        self._prefix = b""
        self._problem = f"{codec} packets are missing or damaged; frames are skipped until the next keyframe"
        self._since_key = 0  # Frames.
        self._is_sound = False

    def decode(self, header: Any, data: bytes) -> list[Picture]:
        has_picture = _CODECS[self.codec][1].search(data) or b"\0\0\1" not in data[:4]
        data, self._prefix = self._prefix + data, b""
        if not has_picture and len(data) < _MAX_PREFIX_BYTES:  # Some encoders send their parameters apart.
            self._prefix = data
            return []
        follows = not self._counter or self._counter.follows(data)
        pictures = self.restart() if self._skips_a_cycle(seconds_of(header.stamp)) or not follows else []
        packet = self._av.Packet(data or b"\0")  # An empty one would end the stream.
        packet.pts = number = next(self._numbers)
        try:
            frames = self._context.decode(packet)
        except self._av.FFmpegError:
            harmless = self.codec == "hevc" and _LEADING.search(data)
            return [*pictures, *(() if harmless else self.restart()), Picture(header, self._problem)]
        self._pending[number] = Picture(header, self._problem)
        return [*pictures, *self._pictures(frames), *self._given_up(number - _MAX_DELAY)]

    def restart(self) -> list[Picture]:
        """Let out the frames that are held back, and forget all that later ones could refer to."""
        pictures: list[Picture] = []
        with suppress(self._av.FFmpegError):
            pictures += self._pictures(self._context.decode(None))
        self._context.flush_buffers()
        self._is_sound = False
        return pictures + self._given_up(math.inf)

    def _pictures(self, frames: list[Any]) -> Iterator[Picture]:
        for frame in frames:
            if frame.pts not in self._pending:
                continue
            self._since_key = 0 if frame.key_frame else self._since_key + 1
            if frame.key_frame or not self._is_sound:
                yield from self._given_up(frame.pts)
            # FFmpeg withholds H.264 until the picture is whole again, which may be without a keyframe.
            self._is_sound |= frame.key_frame or self.codec == "h264"
            picture = self._pending.pop(frame.pts)
            yield replace(picture, frame=frame) if self._is_sound and not frame.is_corrupt else picture

    def _given_up(self, before: float) -> list[Picture]:
        return [self._pending.pop(number) for number in list(self._pending) if number < before]

    def _skips_a_cycle(self, stamp: float) -> bool:
        """Frame numbers start again at keyframes, or wrap, so only the clock shows a loss of that length."""
        stamps = self._stamps
        period = float(np.median(np.diff(sorted(stamps)))) if len(stamps) > 1 else 0.0
        longest = max(0.7 * min(self._since_key, _SHORTEST_CYCLE), _LONGEST_STRIDE)
        if skips := period > 0 and not -_MAX_DELAY < (stamp - max(stamps)) / period < longest:
            stamps.clear()
        stamps.append(stamp)
        return skips
