"""What the cues are given: a keyframe, and the places that it is compared with."""

from dataclasses import dataclass

import numpy as np

from vpr.database.place import Place
from vpr.frame import Frame
from vpr.loops.cues.map_pose import Prior
from vpr.loops.place_cache import CachedPlace, PlaceNotes
from vpr.loops.views import View
from vpr.matching.alignment import Alignment, Matcher


@dataclass(frozen=True, eq=False, slots=True)
class Query:
    frame: Frame
    place: Place  # As it will be kept.
    notes: PlaceNotes
    step: float  # The progress since this camera's last keyframe.
    view: View
    vector: np.ndarray  # In that view, like the matcher.
    matcher: Matcher
    prior: Prior | None = None  # Where in the map it is thought to be.


@dataclass(frozen=True, eq=False, slots=True)
class Shortlist:
    """Best aligned first. The first `count` are the candidates; the rest only show what chance can do."""

    places: list[CachedPlace]
    alignments: list[Alignment]
    similarities: np.ndarray  # The cosine of each with the query ...
    mutual: np.ndarray  # ... and with each other, all without the environment's mean.
    count: int

    @property
    def candidates(self) -> list[CachedPlace]:
        return self.places[: self.count]

    @property
    def addresses(self) -> np.ndarray:
        return np.array([candidate.address for candidate in self.candidates])
