"""ROS messages to arrays, poses, fixes and cameras. Those of rosbags, rospy and rclpy all fit."""

import math
import re
import struct
import zlib
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from vpr.errors import VprError
from vpr.geometry import GpsFix
from vpr.sources.bags.files import ZSTD_MAGIC
from vpr.sources.geotags import valid_fix
from vpr.sources.images import MAX_IMAGE_BYTES, check_size, decode_samples, to_metres, to_uint8
from vpr.sources.packets import Picture, header_of, seconds_of

PoseVector = tuple[float, ...]  # x y z qx qy qz qw

# OpenCV names a mosaic after its second row and column.
_TO_BGR = {
    "rgb": cv2.COLOR_RGB2BGR,
    "rgba": cv2.COLOR_RGBA2BGR,
    "bgra": cv2.COLOR_BGRA2BGR,
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
_CHANNELS = {"mono": 1, "bgr": 3, "rgb": 3, "rgba": 4, "bgra": 4}
# Bytes a pixel in a row, and which of them is luma. The planar kinds start with a whole plane of it.
_YUV = {
    **dict.fromkeys(("yuv422", "uyvy"), (2, 1)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv", "yuy2"), (2, 0)),
    **dict.fromkeys(("nv12", "nv21", "nv24", "i420", "yuv420"), (1, 0)),
}


def stamp_of(message: Any) -> float:
    """The header stamp in seconds."""
    return seconds_of(message.header.stamp)


def frame_of(message: Any) -> str:
    return header_of(message).frame_id.lstrip("/")


def encoding_of(message: Any) -> str:
    """An Image's encoding or a CompressedImage's format, in lower case."""
    return (message.encoding if hasattr(message, "encoding") else message.format).strip().lower()


def image_of(message: Any, preferred_side: int | None = None) -> np.ndarray:
    """An Image or CompressedImage as uint8 grey or BGR."""
    if isinstance(message, Picture):
        return message.image()
    message = _without_zstd(message)
    encoding = encoding_of(message)
    if hasattr(message, "encoding"):
        samples, layout = _raw_samples(message, encoding)
    elif "compresseddepth" in encoding:
        raise VprError("the topic holds depth, not camera images; choose another image topic")
    else:
        original, _, stored = encoding.partition(";")
        mosaic = original.startswith("bayer") and not re.search(r"compressed (mono|bgr|rgb)", stored)
        samples = decode_samples(
            message.data, f"the {encoding[:40]!r} image", None if mosaic else preferred_side
        )
        layout = "bgr"
        if mosaic and samples.ndim == 2:
            layout = original[:10]
        elif samples.ndim == 3 and original.startswith("rgb") and stored and "compressed bgr" not in stored:
            layout = "rgb"
    image = to_uint8(samples)
    if layout in _TO_BGR:
        return cv2.cvtColor(image, _TO_BGR[layout])
    return np.require(image, requirements=["C", "W"])


def _without_zstd(message: Any) -> Any:
    """The zstd transport wraps a raw Image. Its early releases used zlib under that name."""
    if encoding_of(message) != "zstd" or hasattr(message, "encoding"):
        return message
    from vpr.sources.bags.storage import DAMAGE, zstd

    data = memoryview(message.data)
    try:
        height, width, big_endian, step, length = struct.unpack_from("<IIBII", data)
        check_size(width, height, "the image")
        encoding, packed = bytes(data[17 : 17 + length]).decode(), data[17 + length :]
        codec = zstd.ZstdDecompressor() if packed[:4] == ZSTD_MAGIC else zlib.decompressobj(32 + 15)
        pixels = codec.decompress(packed, min(max(1, height * step), MAX_IMAGE_BYTES))
    except (zlib.error, *DAMAGE) as error:
        raise VprError("the zstd image is damaged or cut short") from error
    return SimpleNamespace(
        height=height, width=width, is_bigendian=big_endian, step=step, encoding=encoding, data=pixels
    )


def _raw_samples(message: Any, encoding: str) -> tuple[np.ndarray, str]:
    """A view of an Image's samples, and the meaning of its channels."""
    named = re.fullmatch(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|10|12|14|16)", encoding)
    generic = re.fullmatch(r"(8u|8s|16u|16s|32s|32f|64f)c([134]?)", encoding)
    if named:
        layout, kind, channels = named[1], "u1" if named[2] == "8" else "u2", _CHANNELS.get(named[1], 1)
    elif generic:
        kind = f"{generic[1][-1].replace('s', 'i')}{int(generic[1][:-1]) // 8}"
        channels = int(generic[2] or 1)
        layout = "bgra" if channels == 4 else "bgr"
    elif encoding in _YUV:
        layout, kind, channels = "yuv", "u1", _YUV[encoding][0]
    else:
        raise VprError(f"the image encoding {encoding[:40]!r} is not supported; publish mono8 or bgr8")
    height, width, data = int(message.height), int(message.width), np.frombuffer(message.data, np.uint8)
    check_size(width, height, "the image")
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    row = width * channels * dtype.itemsize
    # Some drivers leave the step at 0, or give it in pixels.
    step = row if message.step < row and len(data) == height * row else int(message.step)
    if step < row or len(data) < (height - 1) * step + row:
        raise VprError(
            f"a {width}x{height} {encoding} image with step {step} is not {len(data)} bytes; check its driver"
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    samples: np.ndarray = np.ndarray((height, width, channels), dtype, data, strides=strides)
    if layout == "yuv" or channels == 1:
        samples = samples[..., _YUV[encoding][1] if layout == "yuv" else 0]
    elif channels == 4 and kind != "u1":  # An opaque alpha would hide how many bits the colours use.
        samples, layout = samples[..., :3], layout[:3]
    return samples.astype(kind, copy=False), layout


def depth_of(message: Any, scale: float | None = None) -> np.ndarray:
    """An Image, CompressedImage or compressedDepth image as float32 metres, 0 where unknown."""
    return scaled_depth(_depth_samples(_without_zstd(message)), "the depth image", scale, 1000)


def scaled_depth(samples: np.ndarray, name: str, scale: float | None, usual: float) -> np.ndarray:
    """Without a `scale`, a metre is 1 in floats and `usual` in integers."""
    metres = to_metres(samples, name, scale or usual)
    return metres / np.float32(scale) if scale and samples.dtype.kind == "f" else metres


def _depth_samples(message: Any) -> np.ndarray:
    encoding, name = encoding_of(message), "the depth image"
    if hasattr(message, "encoding"):
        return _raw_samples(message, encoding)[0]
    data = np.frombuffer(message.data, np.uint8)
    if "compresseddepth" not in encoding or data[:4].tobytes() == b"\x89PNG" or len(data) < 20:
        return decode_samples(data, name)
    if encoding.endswith("rvl"):
        from vpr.sources.rvl import decode_rvl

        samples = decode_rvl(data[12:])
    else:
        samples = decode_samples(data[12:], name)
    if encoding.startswith("32f"):  # Stored as quantised inverse depth.
        scale, offset = struct.unpack("<ff", data[4:12].tobytes())
        with np.errstate(all="ignore"):
            samples = np.where(samples > 0, scale / (samples.astype(np.float32) - offset), 0)
    return samples


def fix_of(message: Any) -> GpsFix | None:
    """A NavSatFix's position; None without a fix."""
    if message.status.status < 0:
        return None
    east, north, up = (float(message.position_covariance[index]) for index in (0, 4, 8))
    sigmas = (
        math.sqrt(variance) if message.position_covariance_type and 0 < variance < math.inf else math.nan
        for variance in (max(east, north), up)
    )
    altitude = message.altitude if math.isfinite(message.altitude) else math.nan
    return valid_fix(message.latitude, message.longitude, altitude, *sigmas)


def pose_of(message: Any) -> PoseVector | None:
    """From Odometry, PoseStamped, PoseWithCovarianceStamped or TransformStamped; None if it is invalid."""
    if hasattr(message, "transform"):
        position, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, turn = pose.position, pose.orientation
    vector = (position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w)
    return vector if math.isfinite(sum(vector)) and abs(math.hypot(*vector[3:]) - 1) < 0.05 else None
