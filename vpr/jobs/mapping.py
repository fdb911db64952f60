"""Maps from folders of photos, in the form that the detector gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpr.config import Settings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.evaluation.workers.describer import describe_files
from vpr.geometry import as_pose
from vpr.loops.detector import LoopDetector
from vpr.loops.keyframes import LONGEST_STEP, Keyframe, step_from
from vpr.loops.result import GateReason
from vpr.matching.alignment import Matcher
from vpr.parallel import ahead
from vpr.sources.geotags import parse_at_name, photo_position
from vpr.sources.opening import open_photos

_SAME_PHOTO = 0.01  # How far apart a vector and its stored form can be, in any component, with room to spare.
_OWN_GEOTAG = "own geotag"  # An empty attachment: the position is the photo's, not a table's.


@dataclass
class Outcomes:
    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)

    def note(self, outcome: str, example: object = "") -> None:
        self.counts[outcome] += 1
        self.first.setdefault(outcome, str(example))

    def lines(self) -> list[str]:
        return [
            f"{count} {outcome}" + (f"; first: {self.first[outcome]}" if self.first[outcome] else "")
            for outcome, count in self.counts.items()
        ]


class _Examined(NamedTuple):
    outcome: str
    example: object = ""
    new: tuple[Place, Description, dict[str, bytes]] | None = None
    earlier: Place | None = None  # The same photo at its old position.


class PhotoFolder:
    """Listing it checks the folder and the table of positions, before any map is touched."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        if not folder.is_dir():
            raise VprError(f"{folder} is not a folder of photos; map a bag or video with `vpr run --map`")
        if settings.source.panorama:
            raise VprError("panoramas are mapped in order; use `vpr run FOLDER --map FILE`")
        self._source = source = open_photos(folder, settings.source)
        self.folder, self.paths, self._stamps, self._settings = folder, source.paths, source.stamps, settings

    def _place(self, index: int, recording: str) -> tuple[Place, bool]:
        """Also whether the table gave its position."""
        path, stamp = self.paths[index], self._stamps[index] if self._stamps else None
        listed = self._source.geotag(path, stamp)
        gps = listed or photo_position(path)
        # Without its zone, a UTM position is only a point in a plane.
        name = None if gps else parse_at_name(path)
        pose = as_pose([name.east, name.north, 0]) if name else self._source.pose_of(index)
        return Place(index, recording, stamp, pose, gps, self._source.name_of(index)), bool(listed)

    def add_to(self, detector: LoopDetector, recording: str, outcomes: Outcomes) -> Iterator[Path]:
        """Yield each photo when it is dealt with. One that the recording holds is not added again."""
        database, known = detector.database, defaultdict(list)
        self._source.preferred_side = database.encoder.preferred_side
        for place in database.newest(recording):
            known[place.name].append(place.key)

        def examine(numbered: tuple[int, Description | VprError]) -> _Examined:
            index, description = numbered
            if isinstance(description, VprError):
                return _Examined("skipped as unreadable", description)
            if description.blank:
                return _Examined("skipped as blank", self.paths[index])
            place, listed = self._place(index, recording)
            earlier = _same_photo(database, known.get(place.name, []), description)
            if earlier:
                found = place = replace(place, pose=earlier.pose if place.pose is None else place.pose)
                was_listed = database.attachment(earlier.key, _OWN_GEOTAG) is None
                if earlier.gps and not listed and (was_listed or not place.gps):
                    place, listed = replace(place, gps=earlier.gps), was_listed
                if _position(earlier) == _position(place):
                    if found.gps and _position(found) != _position(place):
                        return _Examined("kept at a saved position, which only --geotags changes", place.name)
                    return _Examined("already in the map")
            frame = self._source.load(index)
            described = database.encoder.with_landmarks(description, frame.image)
            attachments = detector.attachments(frame) | ({} if listed else {_OWN_GEOTAG: b""})
            outcome = "moved to a new position" if earlier else "added"
            return _Examined(outcome, "", (place, described, attachments), earlier)

        descriptions = describe_files(database.encoder, self.paths, self._settings)
        with closing(descriptions), closing(ahead(examine, enumerate(descriptions))) as examined:
            for path, (outcome, example, new, earlier) in zip(self.paths, examined, strict=True):
                outcomes.note(outcome, example)
                if new:
                    database.add(self._continuing(database, *new[:2]), *new[1:])
                    if new[0].gps is None and new[0].pose is None:
                        outcomes.note("without a position (none in EXIF, an @ name or --geotags)", path)
                if earlier:
                    database.remove(earlier.key)
                yield path

    def _continuing(self, database: PlaceDatabase, place: Place, description: Description) -> Place:
        """The place a step beyond its recording's last, so that a robot can follow the photos in turn."""
        landmarks = description.landmarks
        if last := database.last(place.recording):
            before, step = database.landmarks(last.key), LONGEST_STEP
            if before and landmarks:
                keyframes = Keyframe(before), Keyframe(landmarks)
                moved = step_from(*keyframes, Matcher(landmarks), self._settings.loops)
                step = 0.0 if isinstance(moved, GateReason) else moved.progress
            place = replace(place, progress=last.progress + step)
            if isinstance(last.id, int) and isinstance(place.id, int):
                # Unique, also in a folder that has grown.
                place = replace(place, id=max(place.id, last.id + 1))
        return place


def _position(place: Place) -> object:
    return place.gps and (place.gps.latitude, place.gps.longitude), place.pose is None or place.pose.tolist()


def _same_photo(database: PlaceDatabase, keys: list[int], description: Description) -> Place | None:
    for key in keys:
        with suppress(KeyError):  # It has been evicted.
            if np.abs(database.vectors(key) - description.vectors).max() < _SAME_PHOTO:
                return database.get(key)
    return None
