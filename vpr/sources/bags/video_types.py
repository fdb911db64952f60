"""The definitions of the video messages, which are no part of ROS itself."""

from contextlib import suppress
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import get_types_from_msg

from vpr.sources.bags.storage import DAMAGE
from vpr.sources.roles import VIDEOS

_FOXGLOVE, _FFMPEG = VIDEOS
_FIRST_FFMPEG = "std_msgs/Header header, uint8[] data, int32 img_width, int32 img_height, string encoding"
_FIELDS = {
    _FOXGLOVE: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
    _FFMPEG: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
    "bool is_bigendian, uint8[] data",
    # Earlier releases, most of them for ROS 1, gave these layouts the same name.
    f"{_FFMPEG}Second": f"{_FIRST_FFMPEG}, uint64 pts, uint8 flags",
    f"{_FFMPEG}First": _FIRST_FFMPEG,
}


def read_packet(store: Any, ros1: bool, data: Any, kind: str) -> Any:
    """None if no layout of this type fits."""
    for name in (name for name in _FIELDS if name.startswith(kind)):
        if name not in store.types:
            store.register(get_types_from_msg(_FIELDS[name].replace(", ", "\n"), name))
        with suppress(SerdeError, AssertionError, *DAMAGE):
            return store.deserialize_ros1(data, name) if ros1 else store.deserialize_cdr(data, name)
    return None
