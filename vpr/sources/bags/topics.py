"""Chooses a bag's topics: the camera, what belongs to it, odometry and GPS."""

import re
from collections.abc import Callable
from functools import cache

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.sources.assembly import is_rectified
from vpr.sources.bags.bag import Bag
from vpr.sources.messages import encoding_of, frame_of
from vpr.sources.roles import IMAGES, INFOS, POSES, TRANSFORMS, TYPES

_RIGHT_OF = {"left": "right", "Left": "Right", "cam0": "cam1", "infra1": "infra2", "fisheye1": "fisheye2"}
_NOT_ODOMETRY = r"ground_?truth|(\b|_)gt(\b|_)|vicon|mocap|optitrack|vrpn|leica|goal|initial|setpoint|target"
_NOT_A_CAMERA = r"debug|mask|segment|semantic|detect|annotat|overlay|confidence|disparity|/depth/"


def choose_topics(bag: Bag, settings: SourceSettings, name: str) -> tuple[dict[str, str], list[str]]:
    """The role of each topic to read, and remarks on the choice."""
    chooser = _Chooser(bag, settings, name)
    image = chooser.given("image") or chooser.camera()
    chosen = {"image": image}

    def choose(role: str, find: Callable[[], list[str]]) -> None:
        if getattr(settings, f"{role}_topic") == "none":
            return
        given = chooser.given(role)
        options = [topic for topic in ([given] if given else find()) if topic not in chosen.values()]
        if options:
            chosen[role] = options[0]
        if len(options) > 1 and role in ("odometry", "gps"):
            chooser.notes.append(f"Other choices for source.{role}_topic: {', '.join(options[1:])}.")

    choose("camera_info", lambda: chooser.infos(image))
    # Without intrinsics, depth and a right image are of no use.
    calibrated = "camera_info" in chosen or settings.calibration or settings.intrinsics
    choose("depth", lambda: chooser.depths(image) if calibrated else [])
    choose("right", lambda: chooser.rights(image) if calibrated and "depth" not in chosen else [])
    choose("right_camera_info", lambda: chooser.infos(chosen["right"]) if "right" in chosen else [])
    choose("odometry", lambda: [] if settings.odometry_frame else chooser.odometries())
    choose("gps", lambda: sorted(chooser.of_type(TYPES["gps"]), key=chooser.gps_rank))
    chooser.notes.insert(0, f"Topics: {', '.join(f'{role} {topic}' for role, topic in chosen.items())}.")
    roles = {topic: role for role, topic in chosen.items()}
    if calibrated or "odometry" not in chosen or settings.odometry_frame:
        for topic in chooser.of_type(TRANSFORMS):
            if (base := topic.rpartition("/")[2]) in ("tf", "tf_static"):
                roles[topic] = base
    return roles, chooser.notes


def _namespace(topic: str) -> str:
    """/front/image_raw/compressed and /front/image_rect belong to /front."""
    topic = re.sub(r"/(compressed|compressedDepth|zstd)$", "", topic)
    return re.sub(r"(^|[/_])(image|camera_info)(_(raw|rect|rectified|colou?r|mono|gr[ae]y))*$", "", topic)


def _shared(first: str, second: str) -> int:
    """How many leading parts two topics have in common."""
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))


class _Chooser:
    def __init__(self, bag: Bag, settings: SourceSettings, name: str) -> None:
        self.bag, self.settings, self.name = bag, settings, name
        self.first = cache(bag.first)
        self.notes: list[str] = []

    def of_type(self, types: tuple[str, ...]) -> list[str]:
        return sorted(
            topic for topic, kind in self.bag.types.items() if kind in types and self.bag.counts[topic]
        )

    def listing(self, topics: list[str]) -> str:
        counts, types = self.bag.counts, self.bag.types
        items = [f"{topic} ({counts[topic]} {types[topic].rpartition('/')[2]})" for topic in topics[:20]]
        text = "".join(filter(str.isprintable, ", ".join(items)))
        return text + (f" and {len(topics) - 20} more" if len(topics) > 20 else "")

    def given(self, role: str) -> str | None:
        wanted = getattr(self.settings, f"{role}_topic")
        if not wanted:
            return None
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
        images = self.of_type(IMAGES)
        options = [topic for topic in images if not self.is_depth(topic)]
        if not options:
            wanted = "camera images, only depth" if images else "Image or CompressedImage messages"
            raise VprError(f"{self.name} has no {wanted}, so record the camera too; {self.contents()}")
        rights = {right for topic in options for right in self.rights(topic)}
        for is_better in (
            lambda topic: not re.search(_NOT_A_CAMERA, topic),
            lambda topic: topic not in rights,
            lambda topic: not self.encoding(topic).startswith(("16u", "32f")),
            lambda topic: not re.search(r"infra|(\b|_)ir(\b|_)|thermal", topic),
        ):
            options = list(filter(is_better, options)) or options
        if len(set(map(_namespace, options))) > 1:  # Depth cameras offer several views of one scene.
            options = [topic for topic in options if re.search(r"/(rgb|color)/", topic)] or options
        if len(set(map(_namespace, options))) > 1:
            raise VprError(
                f"{self.name} has several cameras; choose with --set source.image_topic=TOPIC "
                f"among {self.listing(options)}"
            )
        most = max(self.bag.counts[topic] for topic in options)
        full = [topic for topic in options if self.bag.counts[topic] >= 0.9 * most]
        return min(full, key=lambda topic: (not is_rectified(topic), self.bag.types[topic] != IMAGES[0]))

    def frame(self, topic: str) -> str:
        return frame_of(self.first(topic)) if self.first(topic) else ""

    def infos(self, image: str) -> list[str]:
        infos = self.of_type(INFOS)
        beside = [topic for topic in infos if _namespace(topic) == _namespace(image)]
        if beside or not self.frame(image):
            return beside
        # Stereo drivers give both cameras the left one's frame, so a shared frame proves nothing.
        alike = [topic for topic in infos if self.frame(topic) == self.frame(image)]
        return alike if len(alike) == 1 and not any(side in image for side in _RIGHT_OF.values()) else []

    def depths(self, image: str) -> list[str]:
        """Only depth that is registered to the camera: other depth would give wrong poses."""
        depths = [topic for topic in self.of_type(IMAGES) if self.is_depth(topic)]
        registered = [topic for topic in depths if self.frame(topic) == self.frame(image)]
        if depths and not registered:
            self.notes.append(
                f"{depths[0]} is not in the camera's frame, so it is not used; "
                "if it is registered to the camera, set source.depth_topic."
            )
        return sorted(registered, key=lambda topic: (-_shared(topic, image), "align" not in topic))

    def rights(self, image: str) -> list[str]:
        partners = [image.replace(left, right) for left, right in _RIGHT_OF.items() if left in image]
        below = f"{_namespace(image)}/right{image.removeprefix(_namespace(image))}"
        return [topic for topic in self.of_type(IMAGES) if topic in (*partners, below)]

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
