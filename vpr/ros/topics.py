"""Which topics the node listens to."""

from vpr.errors import VprError
from vpr.ros.link import Link
from vpr.sources.calibration import Calibration
from vpr.sources.topic_names import info_beside, without_transport

_DEFAULT_TOPICS = {"image": "image", "depth": "depth", "right": "right", "odometry": "odom", "gps": "gps/fix"}
_INFO_OF = {"camera_info": "image", "right_camera_info": "right"}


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
        if not given and topic == link.resolve(name, remap=False):
            if role in _INFO_OF:
                topic = info_beside(topics[_INFO_OF[role]])
            elif (
                camera := {"image": calibration.camera, "right": calibration.right}.get(role)
            ) and camera.topic:
                # The second camera comes the way that the first does.
                first = topics.get("image", "")
                topic = link.resolve(camera.topic + first.removeprefix(without_transport(first)))
            if topic in topics.values():
                continue
        topics[role] = topic
        if role == "image":
            calibration.choose(topic)
    if settings.odometry_frame:
        topics.pop("odometry", None)
        topics["tf"] = link.resolve("/tf")
    return topics | {"tf_static": link.resolve("/tf_static")}
