"""Adding a folder of geotagged photos to a map."""

from collections import Counter, defaultdict
from collections.abc import Iterator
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
                    _add(database, place, description, path, twin)
                    tally.note("moved to a new position" if twin else "added")
                    if place.gps is None and place.pose is None:
                        tally.note("without a position (none in EXIF, an @ name or --geotags)", path)
            yield path


def _position(place: Place) -> tuple[float, float] | None:
    return (place.gps.latitude, place.gps.longitude) if place.gps else None


def _same_photo(database: PlaceDatabase, keys: list[int], description: Description) -> Place | None:
    for place in filter(None, map(database.get, keys)):
        if np.abs(database.vectors(place.key) - description.vectors).max() < _SAME_PHOTO:
            return place
    return None


def _add(
    database: PlaceDatabase, place: Place, description: Description, path: Path, twin: Place | None
) -> None:
    if last := database.last(place.recording):
        change = 1 - float(database.vectors(last.key)[0] @ description.vector)
        place = replace(place, progress=last.progress + max(change, 0))
        if isinstance(last.id, int) and isinstance(place.id, int):
            place = replace(place, id=max(place.id, last.id + 1))  # Ids stay unique when a folder has grown.
    database.add(place, description, {THUMBNAIL: make_thumbnail(read_image(path, _THUMBNAIL_SIDE))})
    if twin:
        database.remove(twin.key)
