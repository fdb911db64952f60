"""Which topics the node listens to."""

import re

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.ros.link import Link
from vpr.sources.calibration import Calibration
from vpr.sources.roles import POSES, STILLS, TYPES, VIDEOS
from vpr.sources.topic_names import info_beside, without_transport

_DEFAULT_TOPICS = {"image": "image", "depth": "depth", "right": "right", "odometry": "odom", "gps": "gps/fix"}
_LAUNCH_DEFAULT = "default_image"  # Launch files remap it, since a parameter would beat the config file.
_INFO_OF = {"camera_info": "image", "right_camera_info": "right"}
_TYPES_BY_NAME = {
    r"/ffmpeg$": VIDEOS[1],
    r"/(foxglove|(compressed_)?video|h26[45])$": VIDEOS[0],
    r"/(compressed|compressedDepth|zstd)$": STILLS[1],
    r"(amcl_pose|initialpose|pose_?(with_?)?cov\w*)$": POSES[2],
    r"pose(_?stamped)?$": POSES[1],
}


def input_topics(link: Link, calibration: Calibration) -> dict[str, str]:
    """A setting beats a remapping, which beats a calibration file. `calibration` learns of the camera."""
    settings = calibration.settings
    if settings.image_topic == "none":
        raise VprError("the node needs images; set source.image_topic to the camera's topic")
    topics: dict[str, str] = {}
    for role in (*_DEFAULT_TOPICS, *_INFO_OF):
        given, name = getattr(settings, f"{role}_topic"), _DEFAULT_TOPICS.get(role, role)
        if given == "none" or (role in _INFO_OF and _INFO_OF[role] not in topics):
            continue
        topic = link.resolve(given or name)
        if not given and not _is_remapped(link, name):
            if role in _INFO_OF:
                topic = info_beside(topics[_INFO_OF[role]])
            elif (
                camera := {"image": calibration.camera, "right": calibration.right}.get(role)
            ) and camera.topic:
                # The second camera comes the way that the first does.
                first = topics.get("image", "")
                topic = link.resolve(camera.topic + first.removeprefix(without_transport(first)))
            elif role == "image" and _is_remapped(link, _LAUNCH_DEFAULT):
                topic = link.resolve(_LAUNCH_DEFAULT)
            if topic in topics.values():
                continue
        topics[role] = topic
        if role == "image":
            calibration.choose(topic)
    if settings.odometry_frame:
        topics.pop("odometry", None)
    return topics | {"tf": link.resolve("/tf"), "tf_static": link.resolve("/tf_static")}


def named_roles(link: Link, settings: SourceSettings) -> set[str]:
    """Those whose topic the user chose, and so expects messages on."""
    names = {role: role for role in _INFO_OF} | _DEFAULT_TOPICS
    return {
        role
        for role, name in names.items()
        if getattr(settings, f"{role}_topic") not in (None, "none") or _is_remapped(link, name)
    }


def _is_remapped(link: Link, name: str) -> bool:
    return link.resolve(name) != link.resolve(name, remap=False)


def likely_type(role: str, topic: str) -> str:
    fitting = (kind for ending, kind in _TYPES_BY_NAME.items() if re.search(ending, topic))
    return next((kind for kind in fitting if kind in TYPES[role]), TYPES[role][0])
