"""Making maps offline, in the form that the detector gives them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vpr.config import Settings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.thumbnail import THUMBNAIL, make_thumbnail
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.evaluation.workers import describe_files
from vpr.geometry import as_pose
from vpr.loops.memory import NOTES, Notes
from vpr.loops.motion import LONGEST_STEP, Keyframe, step_from
from vpr.loops.rerank import Matcher
from vpr.loops.result import Verdict
from vpr.sources.folder import FolderSource
from vpr.sources.geotags import parse_at_name, photo_position, read_geotags
from vpr.sources.images import read_image

_THUMBNAIL_SIDE = 240  # Enough to decode a photo at.
_SAME_PHOTO = 0.01  # How far apart a vector and its stored form can be, in any component, with room to spare.


@dataclass
class Tally:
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


class PhotoFolder:
    """Listing it checks the folder and the table of positions, before any map is touched."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        if not folder.is_dir():
            raise VprError(f"{folder} is not a folder of photos; map a bag or video with `vpr run --map`")
        source = FolderSource(folder, settings.source)
        self.folder, self.paths, self._stamps, self._settings = folder, source.paths, source.stamps, settings
        self._table = read_geotags(settings.source.geotags) if settings.source.geotags else None

    def _place(self, index: int, recording: str) -> Place:
        path, stamp = self.paths[index], self._stamps[index] if self._stamps else None
        gps = (
            self._table and self._table.find(path, stamp, self._settings.source.max_gap)
        ) or photo_position(path)
        # Without its zone, a UTM position is only a point in a plane.
        name = None if gps else parse_at_name(path)
        pose = as_pose([name.east, name.north, 0]) if name else None
        return Place(index, recording, stamp, pose, gps, path.relative_to(self.folder).as_posix())

    def add_to(self, database: PlaceDatabase, recording: str, tally: Tally) -> Iterator[Path]:
        """Yield each photo when it is dealt with. One that the recording holds is not added again."""
        known = defaultdict(list)
        for place in database.newest(recording):
            known[place.name].append(place.key)
        descriptions = describe_files(database.encoder, self.paths, self._settings)
        for index, (path, description) in enumerate(zip(self.paths, descriptions, strict=True)):
            if isinstance(description, VprError):
                tally.note("skipped as unreadable", description)
            elif description.blank:
                tally.note("skipped as blank", path)
            else:
                place = self._place(index, recording)
                twin = _same_photo(database, known.get(place.name, []), description)
                if twin and _position(twin) == _position(place):
                    tally.note("already in the map")
                else:
                    self._add(database, place, description, path)
                    if twin:
                        database.remove(twin.key)
                    tally.note("moved to a new position" if twin else "added")
                    if place.gps is None and place.pose is None:
                        tally.note("without a position (none in EXIF, an @ name or --geotags)", path)
            yield path

    def _add(self, database: PlaceDatabase, place: Place, description: Description, path: Path) -> None:
        """Keep the photo as the detector keeps a keyframe, so that a robot can localise in the map."""
        if description.landmarks is None:
            description = database.encoder.with_landmarks(description, read_image(path))
        landmarks = description.landmarks
        if last := database.last(place.recording):
            before, step = database.landmarks(last.key), LONGEST_STEP
            if before and landmarks:
                keyframes = Keyframe(before, None, None), Keyframe(landmarks, None, None)
                moved = step_from(*keyframes, Matcher(landmarks), self._settings.loops)
                step = 0.0 if isinstance(moved, Verdict) else moved
            place = replace(place, progress=last.progress + step)
            if isinstance(last.id, int) and isinstance(place.id, int):
                # Unique, also in a folder that has grown.
                place = replace(place, id=max(place.id, last.id + 1))
        attachments = {THUMBNAIL: make_thumbnail(read_image(path, _THUMBNAIL_SIDE))}
        database.add(place, description, attachments)


def _position(place: Place) -> tuple[float, float] | None:
    return (place.gps.latitude, place.gps.longitude) if place.gps else None


def _same_photo(database: PlaceDatabase, keys: list[int], description: Description) -> Place | None:
    for place in filter(None, map(database.get, keys)):
        if np.abs(database.vectors(place.key) - description.vectors).max() < _SAME_PHOTO:
            return place
    return None


def rename_in_notes(attachments: dict[str, bytes], names: Mapping[str, str]) -> None:
    """For merging: the detector's notes name the recording in which a place's ground was first seen."""
    if NOTES in attachments and (notes := Notes(**json.loads(attachments[NOTES]))).first_recording:
        attachments[NOTES] = replace(notes, first_recording=names.get(notes.first_recording)).to_bytes()
