"""Places as the detector needs them: with their landmarks, and its own notes on each."""

import json
from dataclasses import dataclass
from functools import lru_cache

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.features.landmarks import Landmarks

NOTES = "notes"  # The attachment's name.
_RECORDING_SPACING = 1e9


@dataclass(frozen=True)
class PlaceNotes:
    climbed: float = 0.0  # Net metres of height gained steeply, as by stairs or a lift.
    climbing: float = 0.0  # The same with descents counted as gains.
    gps_suspect: bool = False
    odometry_resets: int = 0  # Poses relate to each other only where this is the same ...
    origins: int = 0  # ... though heights outlast a jump that leaves the origin where it is.
    sensor: str = ""
    slide: tuple[float, float] = (1.0, 0.0)  # Of its picture since its last keyframe; see `Step`.

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes | None) -> "PlaceNotes":
        stored = json.loads(data or "{}")  # Format 1 has more.
        return cls(**{name: stored[name] for name in cls.__dataclass_fields__ if name in stored})


@dataclass(frozen=True, eq=False, slots=True)
class CachedPlace:
    place: Place
    notes: PlaceNotes
    landmarks: Landmarks | None
    address: float  # Its progress, on one line that holds all recordings far apart.


class PlaceCache:
    def __init__(self, database: PlaceDatabase) -> None:
        self._database = database
        self._starts: dict[str, float] = {}
        self.recall = lru_cache(maxsize=512)(self._read)

    def remember(self, place: Place, notes: PlaceNotes, landmarks: Landmarks | None) -> CachedPlace:
        start = self._starts.setdefault(place.recording, _RECORDING_SPACING * len(self._starts))
        return CachedPlace(place, notes, landmarks, start + place.progress)

    def _read(self, place: Place) -> CachedPlace:
        notes = PlaceNotes.from_bytes(self._database.attachment(place.key, NOTES))
        return self.remember(place, notes, self._database.landmarks(place.key))
