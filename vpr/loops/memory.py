"""Places as the detector needs them: with their landmarks, and its own notes on each."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.features.landmarks import Landmarks

NOTES = "notes"  # The attachment's name.
RECORDING_SPACING = 1e9  # All recordings lie on one line of progress, this far apart.


@dataclass(frozen=True)
class Notes:
    first_progress: float | None = None  # Where this ground was first seen, if the place closed a loop ...
    first_recording: str | None = None  # ... and in which recording, if not its own.
    climbed: float = 0.0  # Net metres of height gained steeply, as by stairs or a lift.
    climbing: float = 0.0  # The same with descents counted as gains.
    gps_suspect: bool = False
    stretch: int = 0  # How often the view had broken off altogether, by a sharp turn or a gap.

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes | None) -> "Notes":
        return cls(**json.loads(data)) if data else cls()

    def revisiting(self, earlier: "Remembered", recording: str) -> "Notes":
        """These notes, for a place of `recording` that closed a loop with an earlier one."""
        progress = earlier.notes.first_progress
        first = earlier.notes.first_recording or earlier.place.recording
        return replace(
            self,
            first_progress=earlier.place.progress if progress is None else progress,
            first_recording=None if first == recording else first,
        )


@dataclass(frozen=True, eq=False, slots=True)
class Remembered:
    place: Place
    notes: Notes
    landmarks: Landmarks | None
    addresses: tuple[float, float]  # On the line of progress: its own, and that of its ground's first visit.


class Memory:
    def __init__(self, database: PlaceDatabase) -> None:
        self._database = database
        self._starts: dict[str, float] = {}
        self.recall = lru_cache(maxsize=256)(self._read)

    def address(self, recording: str, progress: float) -> float:
        return self._starts.setdefault(recording, RECORDING_SPACING * len(self._starts)) + progress

    def remember(self, place: Place, notes: Notes, landmarks: Landmarks | None) -> Remembered:
        own = first = self.address(place.recording, place.progress)
        if notes.first_progress is not None:
            first = self.address(notes.first_recording or place.recording, notes.first_progress)
        return Remembered(place, notes, landmarks, (own, first))

    def _read(self, place: Place) -> Remembered:
        notes = Notes.from_bytes(self._database.attachment(place.key, NOTES))
        return self.remember(place, notes, self._database.landmarks(place.key))


def offsets(ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The progress from each of `starts` to each of `ends` (rows of addresses), by all four routes."""
    return (ends[:, None, :, None] - starts[None, :, None, :]).reshape(len(ends), len(starts), 4)


def rename_in_notes(attachments: dict[str, bytes], names: Mapping[str, str]) -> None:
    """For merging maps: notes name the recording in which a place's ground was first seen."""
    if (notes := Notes.from_bytes(attachments.get(NOTES))).first_recording:
        attachments[NOTES] = replace(notes, first_recording=names.get(notes.first_recording)).to_bytes()
