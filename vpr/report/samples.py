"""What the page of a run is drawn from, in memory that does not grow with the run."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.thumbnail import THUMBNAIL
from vpr.frame import Frame
from vpr.geometry import GpsFix
from vpr.loops.result import Candidate, Result
from vpr.report.page import image_uri
from vpr.sampling import Thinned


class FramePosition(NamedTuple):
    """Where a frame was. NaN marks what is unknown."""

    id: float
    x: float
    y: float
    z: float
    latitude: float
    longitude: float


def spot(id: object, pose: np.ndarray | None, gps: GpsFix | None) -> FramePosition:
    x, y, z = [math.nan] * 3 if pose is None else pose[:3, 3].tolist()
    latitude, longitude = (gps.latitude, gps.longitude) if gps else (math.nan, math.nan)
    return FramePosition(id if isinstance(id, int) else math.nan, x, y, z, latitude, longitude)


@dataclass(frozen=True)
class Pair:
    query: str
    query_image: str
    match: str
    match_image: str | None
    loop: Candidate


class RunSamples:
    def __init__(self, database: PlaceDatabase) -> None:
        self._database = database
        self.gates: Counter[str] = Counter()
        self.reasons: dict[str, str] = {}  # The latest for each gate.
        self.track = Thinned[FramePosition](3000)
        self.scores = Thinned[tuple[float, float, bool]](3000)  # Frame, score, accepted.
        self.vectors = Thinned[tuple[float, np.ndarray]](400)
        self.loops = Thinned[tuple[FramePosition, FramePosition]](1000)
        self.pairs = Thinned[Pair](16)

    def add(self, frame: Frame, result: Result, match_is_own: bool) -> None:
        """`match_is_own`: the loop's match is a frame of this run, so its id and odometry are comparable."""
        self.gates[result.gate] += 1
        self.reasons[result.gate] = result.reason.removeprefix(f"{result.gate}: ")
        here = spot(frame.id, frame.pose, frame.gps)
        self.track.offer(lambda: here)
        vector, loop, best = result.vector, result.loop, result.loop or result.best
        if vector is not None:
            self.vectors.offer(lambda: (here.id, vector.copy()))
        if best:
            self.scores.offer(lambda: (here.id, best.score, loop is not None))
        if loop:
            match = loop.place
            there = spot(match.id, match.pose, match.gps) if match_is_own else spot(None, None, match.gps)
            self.loops.offer(lambda: (here, there))
            self.pairs.offer(lambda: self._pair(frame, loop, match_is_own))

    def _pair(self, frame: Frame, loop: Candidate, match_is_own: bool) -> Pair:
        stored = self._database.attachment(loop.place.key, THUMBNAIL)
        own = None if match_is_own else loop.place.recording
        match = _title(loop.place, loop.sensor) + (f" of {own}" if own else "")
        return Pair(
            _title(frame, frame.sensor),
            image_uri(frame.image, 320),
            match,
            image_uri(stored) if stored else None,
            loop,
        )


def _title(frame: Frame | Place, sensor: str) -> str:
    return frame.name or f"{sensor} frame {frame.id}".lstrip()
