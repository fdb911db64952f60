"""Chooses a bag's topics: the camera, what belongs to it, odometry and GPS."""

import re
from collections.abc import Callable, Collection
from functools import cache, partial

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.sources.bags import realsense
from vpr.sources.bags.bag import Bag
from vpr.sources.calibration import Calibration
from vpr.sources.messages import encoding_of, frame_of
from vpr.sources.rig import input_name, listed, rig_calibrations
from vpr.sources.roles import IMAGES, INFOS, POSES, TRANSFORMS, TYPES, role_of
from vpr.sources.topic_names import is_rectified, namespace, same_topic

_RIGHT_OF = {"left": "right", "Left": "Right", "cam0": "cam1", "infra1": "infra2", "fisheye1": "fisheye2"}
_RIGHT_OF |= {"Infrared_1": "Infrared_2", "Fisheye_1": "Fisheye_2"}
_NOT_ODOMETRY = r"ground_?truth|(\b|_)gt(\b|_)|vicon|mocap|optitrack|vrpn|leica|goal|initial|setpoint|target"
_NOT_A_CAMERA = r"debug|mask|segment|semantic|detect|annotat|overlay|confidence|disparity|/depth/"


def choose_topics(
    bag: Bag, calibration: Calibration, name: str
) -> tuple[dict[str, str], dict[str, Calibration], list[str]]:
    """The input that each topic to read is, each camera's calibration, and remarks on the choice."""
    settings = calibration.settings
    chooser = _Chooser(bag, name)
    if settings.image_topic == "all":
        images = chooser.cameras()
    else:
        given = [chooser.find("image", wanted) for wanted in listed(settings.image_topic)]
        named = [found[0] for topic in calibration.topics() if (found := chooser.named(topic))]
        beside = [topic for camera in calibration.cameras for topic in chooser.named(camera.topic)]
        images = given or named or beside[:1] or [chooser.camera()]
    calibrations, chosen = rig_calibrations(calibration, images), dict[str, str]()
    for (sensor, own), image in zip(calibrations.items(), images, strict=True):
        found_topics = _camera_topics(chooser, own, image, [*images, *chosen.values()])
        chosen |= {input_name(sensor, role): topic for role, topic in found_topics.items()}
    chooser.explain_other_sensors(chosen)
    odometries = (lambda: []) if settings.odometry_frame else chooser.odometries
    fixes = partial(sorted, chooser.of_type(TYPES["gps"]), key=chooser.gps_rank)
    for role, find in (("odometry", odometries), ("gps", fixes)):
        options = chooser.options(role, settings, find, chosen.values())
        if options:
            chosen[role] = options[0]
        if len(options) > 1:
            chooser.notes.append(f"Other choices for source.{role}_topic: {', '.join(options[1:])}.")
    roles = {topic: role for role, topic in chosen.items()}
    calibrated = "camera_info" in map(role_of, chosen) or any(own.camera for own in calibrations.values())
    if calibrated or "odometry" not in chosen or settings.odometry_frame:
        for topic in chooser.of_type(TRANSFORMS):
            if (base := topic.rpartition("/")[2]) in ("tf", "tf_static"):
                roles[topic] = base
    return roles, calibrations, list(dict.fromkeys(chooser.notes))


def _camera_topics(
    chooser: "_Chooser", calibration: Calibration, image: str, taken: list[str]
) -> dict[str, str]:
    """By role. `calibration` learns of the camera."""
    settings = calibration.settings
    calibration.choose(image, chooser.of_type(IMAGES))
    chosen = {"image": image}

    def choose(role: str, find: Callable[[], list[str]]) -> None:
        if options := chooser.options(role, settings, find, [*taken, *chosen.values()]):
            chosen[role] = options[0]

    choose("camera_info", lambda: chooser.infos(image))
    calibrated = "camera_info" in chosen or calibration.camera
    choose("depth", lambda: chooser.depths(image))
    partners = chooser.named(calibration.right.topic) if calibration.right else []
    choose("right", lambda: partners or chooser.rights(image))
    choose("right_camera_info", lambda: chooser.infos(chosen["right"]) if "right" in chosen else [])

    def leave_out(role: str, cause: str) -> None:
        if role in chosen and not getattr(settings, f"{role}_topic"):
            chooser.explain(chosen.pop(role), cause)
            chosen.pop(f"{role}_camera_info", None)

    if not calibrated:
        for role in ("depth", "right"):
            leave_out(role, "the camera has no CameraInfo; set source.calibration")
        if (infos := chooser.of_type(INFOS)) and settings.camera_info_topic != "none":
            chooser.explain(
                infos[0], f"it is not beside {image}; if it belongs to it, set source.camera_info_topic"
            )
    if settings.right_topic and "right" in chosen:
        leave_out("depth", "source.right_topic is set")
    if "depth" in chosen and "right" in chosen:
        chooser.explain(chosen.pop("right"), "there is depth")
        chosen.pop("right_camera_info", None)
    if not (calibration.right or {"camera_info", "right_camera_info"} <= chosen.keys()):
        leave_out("right", "the pair is not calibrated; give source.calibration a file with both cameras")
    return chosen


def _shared(first: str, second: str) -> int:
    """How many leading parts two topics have in common."""
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))


class _Chooser:
    def __init__(self, bag: Bag, name: str) -> None:
        self.bag, self.name = bag, name
        self.first = cache(bag.first)
        self.notes: list[str] = []
        self._explained: set[str] = set()

    def explain(self, topic: str, cause: str) -> None:
        self._explained.add(namespace(topic))
        self.notes.append(f"{topic} is not used: {cause}.")

    def explain_other_sensors(self, chosen: dict[str, str]) -> None:
        known = self._explained | set(map(namespace, chosen.values()))
        images = [topic for topic in self.of_type(IMAGES) if namespace(topic) not in known]
        if others := [t for t in images if not (self.is_depth(t) or re.search(_NOT_A_CAMERA, t.lower()))]:
            self.notes.append(f"Other choices for source.image_topic: {self.listing(others)}.")
        for topic in self.of_type(("geometry_msgs/msg/Transform",)):
            if topic.endswith("/pose/transform/data"):
                self.explain(topic, "its poses have no stamps; give them with --poses")

    def named(self, wanted: str) -> list[str]:
        """The image topic that a calibration file names, raw before compressed."""
        return [topic for topic in self.of_type(IMAGES) if wanted and same_topic(topic, wanted)]

    def of_type(self, types: tuple[str, ...]) -> list[str]:
        return sorted(
            topic for topic, kind in self.bag.types.items() if kind in types and self.bag.counts[topic]
        )

    def listing(self, topics: list[str]) -> str:
        counts, types = self.bag.counts, self.bag.types
        items = [f"{topic} ({counts[topic]} {types[topic].rpartition('/')[2]})" for topic in topics[:20]]
        text = "".join(filter(str.isprintable, ", ".join(items)))
        return text + (f" and {len(topics) - 20} more" if len(topics) > 20 else "")

    def options(
        self, role: str, settings: SourceSettings, find: Callable[[], list[str]], taken: Collection[str]
    ) -> list[str]:
        if (wanted := getattr(settings, f"{role}_topic")) == "none":
            return []
        return [topic for topic in ([self.find(role, wanted)] if wanted else find()) if topic not in taken]

    def find(self, role: str, wanted: str) -> str:
        options = self.of_type(TYPES[role])
        for spelling in (wanted.strip("/"), f"{wanted.strip('/')}/compressed"):
            for topic in options:
                if topic.strip("/") == spelling:
                    return topic
        raise VprError(
            f"{self.name} has no {role} messages on {wanted}; "
            + (f"set source.{role}_topic to one of {self.listing(options)}" if options else self.contents())
        )

    def contents(self) -> str:
        held = (
            f"it holds {self.listing(sorted(self.bag.types))}" if self.bag.types else "it holds no messages"
        )
        return " ".join([f"{held}.", *self.bag.notes[:1]]).removesuffix(".")

    def encoding(self, topic: str) -> str:
        return encoding_of(self.first(topic)) if self.first(topic) else ""

    def is_depth(self, topic: str) -> bool:
        encoding = self.encoding(topic)
        wide = encoding.startswith(("16u", "mono16", "32f", "png", "zstd"))
        return "compresseddepth" in encoding or (wide and bool(re.search(r"(?i)depth(?!_?cam)", topic)))

    def camera(self) -> str:
        options = self.cameras()
        # Depth cameras offer several views of one scene.
        options = [topic for topic in options if re.search(r"/(rgb|color|Color_\d)/", topic)] or options
        if len(options) > 1:
            raise VprError(
                f"{self.name} has several cameras; use --set source.image_topic=all for one robot's, "
                f"or else choose among {self.listing(options)}"
            )
        return options[0]

    def cameras(self) -> list[str]:
        """The best topic of each."""
        images = self.of_type(IMAGES)
        options = [topic for topic in images if not self.is_depth(topic)]
        if not options:
            wanted = "camera images, only depth" if images else "Image or CompressedImage messages"
            raise VprError(f"{self.name} has no {wanted}, so record the camera too; {self.contents()}")
        rights = {right for topic in options for right in self.rights(topic)}
        for is_better in (
            lambda topic: not re.search(_NOT_A_CAMERA, topic.lower()),
            lambda topic: topic not in rights,
            lambda topic: not self.encoding(topic).startswith(("16u", "32f")),
            lambda topic: not re.search(r"infra|(\b|_)ir(\b|_)|thermal", topic.lower()),
        ):
            options = list(filter(is_better, options)) or options
        names = dict.fromkeys(map(namespace, options))
        return [self._best([topic for topic in options if namespace(topic) == name]) for name in names]

    def _best(self, options: list[str]) -> str:
        most = max(self.bag.counts[topic] for topic in options)
        full = [topic for topic in options if self.bag.counts[topic] >= 0.9 * most]
        return min(full, key=lambda topic: (not is_rectified(topic), self.bag.types[topic] != IMAGES[0]))

    def frame(self, topic: str) -> str:
        if realsense.is_sdk(topic):
            return namespace(topic)
        return frame_of(self.first(topic)) if self.first(topic) else ""

    def infos(self, image: str) -> list[str]:
        infos = self.of_type(INFOS)
        beside = [topic for topic in infos if namespace(topic) == namespace(image)]
        if beside or not self.frame(image):
            return beside
        # Stereo drivers give both cameras the left one's frame, so a shared frame proves nothing.
        alike = [topic for topic in infos if self.frame(topic) == self.frame(image)]
        return alike if len(alike) == 1 and not any(side in image for side in _RIGHT_OF.values()) else []

    def depths(self, image: str) -> list[str]:
        """Only depth that is registered to the camera: other depth would give wrong poses."""
        depths = [topic for topic in self.of_type(IMAGES) if self.is_depth(topic)]
        registered = [topic for topic in depths if self.frame(topic) == self.frame(image)]
        if realsense.is_sdk(image):
            registered = [topic for topic in depths if realsense.registration(self.bag, image, topic)]
        if depths and not registered:
            cause = (
                "it is not in the camera's frame; if it is registered to the camera, set source.depth_topic"
            )
            self.explain(depths[0], cause)
        return sorted(registered, key=lambda topic: (-_shared(topic, image), "align" not in topic))

    def rights(self, image: str) -> list[str]:
        partners = [image.replace(left, right) for left, right in _RIGHT_OF.items() if left in image]
        below = f"{namespace(image)}/right/{image.strip('/').removeprefix(namespace(image)).lstrip('/')}"
        return [
            topic
            for topic in self.of_type(IMAGES)
            if topic in partners or topic.strip("/") == below.strip("/")
        ]

    def odometries(self) -> list[str]:
        def rank(topic: str) -> tuple:
            jumps = self.frame(topic) in ("map", "utm") or "gps" in topic
            return jumps, TYPES["odometry"].index(self.bag.types[topic]), "filtered" not in topic, len(topic)

        topics = self.of_type(POSES)
        options = [topic for topic in topics if not re.search(_NOT_ODOMETRY, topic.lower())]
        if topics and not options:
            self.notes.append(
                f"Not taken for odometry unless source.odometry_topic says so: {', '.join(topics)}."
            )
        return sorted(options, key=rank)

    def gps_rank(self, topic: str) -> tuple:
        return bool(re.search(f"filtered|base|origin|{_NOT_ODOMETRY}", topic)), -self.bag.counts[topic]
