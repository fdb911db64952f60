"""What a topic's name says about it. Bags and live nodes share it."""

import re


def without_transport(topic: str) -> str:
    return re.sub(
        r"/(compressed|compressedDepth|zstd|ffmpeg|foxglove|(compressed_)?video|h26[45])$", "", topic
    )


def same_topic(first: str, second: str) -> bool:
    return without_transport(first).strip("/") == without_transport(second).strip("/")


def namespace(topic: str) -> str:
    """/front/image_raw/compressed and /front/image_rect belong to front."""
    kinds = "raw|rect|rectified|colou?r|mono|gr[ae]y"
    own = rf"(^|[/_])((image|camera_info)(_({kinds}))*|image/data|info/camera_info)$"
    return re.sub(own, "", without_transport(topic)).strip("/")


def info_beside(topic: str) -> str:
    """Where image_transport has an image's CameraInfo."""
    return re.sub(r"[^/]+$", "camera_info", without_transport(topic))


def is_rectified(topic: str) -> bool:
    return any("rect" in part.split("_") or "rectified" in part for part in topic.lower().split("/"))
