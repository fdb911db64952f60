"""Which topics the node listens to."""

import re
from typing import NamedTuple

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.ros.link import Middleware
from vpr.sources.calibration import Calibration
from vpr.sources.camera_info import Note
from vpr.sources.rig import input_name, listed, rig_calibrations
from vpr.sources.roles import POSES, STILLS, TYPES, VIDEOS, role_of
from vpr.sources.topic_names import info_beside, without_transport

_DEFAULT_TOPICS = {"image": "image", "depth": "depth", "right": "right", "odometry": "odom", "gps": "gps/fix"}
_LAUNCH_DEFAULT = "default_image"  # Launch files remap it, since a parameter would beat the config file.
_INFO_OF = {"camera_info": "image", "right_camera_info": "right"}
_NAMES = _DEFAULT_TOPICS | {role: role for role in _INFO_OF}  # To remap.
_TYPES_BY_NAME = {
    r"/ffmpeg$": VIDEOS[1],
    r"/(foxglove|(compressed_)?video|h26[45])$": VIDEOS[0],
    r"/(compressed|compressedDepth|zstd)$": STILLS[1],
    r"(amcl_pose|initialpose|pose_?(with_?)?cov\w*)$": POSES[2],
    r"pose(_?stamped)?$": POSES[1],
}


class Inputs(NamedTuple):
    """By the names of `vpr.sources.rig`."""

    topics: dict[str, str]
    named: set[str]  # Those whose topic the user chose, and so expects messages on.
    calibrations: dict[str, Calibration]


def choose_inputs(link: Middleware, settings: SourceSettings, note: Note) -> Inputs:
    """A setting beats a remapping, which beats a calibration file."""
    if settings.image_topic in ("none", "all"):
        raise VprError("the node needs images; set source.image_topic to the cameras' topics, with commas")
    if _is_named(link, settings, "odometry"):  # While it is late, tf must not stand in with other poses.
        settings = settings.model_copy(update={"odometry_topic": settings.odometry_topic or "odom"})
    first = Calibration(settings, note)
    images = listed(settings.image_topic) or ([] if _is_remapped(link, "image") else first.topics())
    inputs = Inputs({}, set(), rig_calibrations(first, [image and link.resolve(image) for image in images]))
    for sensor, calibration in inputs.calibrations.items():
        for role, topic in _topics(link, calibration).items():
            # In a rig, `depth` and the like are the first camera's, as is a CameraInfo that two lie beside.
            if not sensor or topic not in inputs.topics.values():
                inputs.topics[input_name(sensor, role)] = topic
                if role in _NAMES and _is_named(link, calibration.settings, role):
                    inputs.named.add(input_name(sensor, role))
    return inputs


def _topics(link: Middleware, calibration: Calibration) -> dict[str, str]:
    """Of one camera and the body, by role. `calibration` learns of the camera."""
    settings = calibration.settings
    topics: dict[str, str] = {}
    for role, name in _NAMES.items():
        given = getattr(settings, f"{role}_topic")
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


def _is_named(link: Middleware, settings: SourceSettings, role: str) -> bool:
    return getattr(settings, f"{role}_topic") not in (None, "none") or _is_remapped(link, _NAMES[role])


def _is_remapped(link: Middleware, name: str) -> bool:
    return link.resolve(name) != link.resolve(name, remap=False)


def likely_type(role: str, topic: str) -> str:
    types = TYPES[role_of(role)]
    fitting = (kind for ending, kind in _TYPES_BY_NAME.items() if re.search(ending, topic))
    return next((kind for kind in fitting if kind in types), types[0])
