"""What the detector says about a frame."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vpr.database.place import Place
from vpr.frame import FrameId
from vpr.matching.constraint import Constraint


@dataclass(frozen=True, slots=True)
class GateReason:
    """The gate that decided a frame. `text` has a place for the value and one for the limit."""

    gate: str
    text: str
    value: float
    limit: float

    def __str__(self) -> str:
        return f"{self.gate}: {self.text.format(self.value, self.limit)}"


@dataclass(frozen=True, eq=False, slots=True)
class Candidate:
    place: Place
    score: float  # The probability of a loop; from `locate`, only a rank. See docs/loops.md.
    similarity: float  # The cosine of the two vectors, with the environment's mean taken off.
    agreement: float = 0.0  # How well the landmarks of this one pair of images line up, from 0 to 1.
    constraint: Constraint | None = None
    map_pose: np.ndarray | None = None  # From `locate`: the query's body, or its camera if it has no mount.
    sensor: str = ""  # The camera that took the place.

    @property
    def match_id(self) -> FrameId:
        return self.place.id

    @property
    def match_stamp(self) -> float | None:
        return self.place.stamp


class Vertex(NamedTuple):
    """A keyframe in the map's graph."""

    key: int
    motion: float


class Localisation(NamedTuple):
    state: Literal["lost", "tentative", "localised"] = "lost"
    pose: np.ndarray | None = None  # The body in the map's frame.
    covariance: np.ndarray | None = None  # Against the map nearby; as `Edge.information` is laid out.
    frame: str = ""  # The recording whose frame that is.
    vertex: Vertex | None = None  # This robot's newest.


LOST = Localisation()


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    id: FrameId
    stamp: float | None
    gate: str  # "loop", or the name of the check that the frame failed.
    reason: str  # The gate, with its value and limit.
    loop: Candidate | None = None
    candidates: tuple[Candidate, ...] = ()  # Those above the threshold, best first.
    best: Candidate | None = None  # The best that passed every check but the threshold.
    place: Place | None = None  # This frame, if it became a place.
    vector: np.ndarray | None = None  # This frame's descriptor, unless it is blank.
    odometry_reset: bool = False  # This keyframe's pose does not relate to the last one's.
    localisation: Localisation = LOST

    @property
    def map_pose(self) -> np.ndarray | None:
        return self.localisation.pose
