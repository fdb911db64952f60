"""Where a photo was taken: from its `@` name, its EXIF data, a table or a track."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.geometry import GpsFix
from vpr.sources.exif import exif_position
from vpr.sources.names import ByName
from vpr.sources.spelling import as_number
from vpr.sources.tables import Row, TextTable, check_times, read_table
from vpr.sources.timeline import Timeline, fix_at
from vpr.sources.titles import DEGREES, HEIGHT, METRES, NAME, TIME, Column, directed
from vpr.sources.tracks import gpx_points, subtitle_points

_SIDE = r"(ref|dir|direction|hem|hemi|hemisphere|side|ns|ew)"
_COLUMNS = {
    "name": NAME,
    "latitude_side": Column(rf"(gps)?lat(itude)?{_SIDE}|ns(indicator)?"),
    "longitude_side": Column(rf"(gps)?lon(g|gitude)?{_SIDE}|ew(indicator)?"),
    "altitude_side": Column(r"(gps)?alt(itude)?ref"),
    "hemisphere": Column("hemisphere"),
    "time": TIME,
    "date": Column("date"),
    "latitude": Column(r"(gps|field)?lat(itude)?", directed(DEGREES, "n north ns +n", "s south")),
    "longitude": Column(r"(gps|field)?(lon|long|lng|longitude)", directed(DEGREES, "e east ew +e", "w west")),
    "altitude": Column(rf"(gps|field|abs|absolute)?({HEIGHT}|z)", METRES),
    "sigma": Column(r"sigma|accuracy|horizontalaccuracy|hacc|eph", METRES),
    "east": Column(r"(utm)?east(ing)?", METRES),
    "north": Column(r"(utm)?north(ing)?", METRES),
    "zone": Column(r"(utm)?zone"),
    "width": Column("width"),
}
_MAYBE_ALTITUDE = re.compile(
    r"^(?!.*\b(image|exif)\b).*\b(alt|ele|height|depth|(h|hae|a?msl|asl|agl|z|up)\b)"
)
_LONGEST_TRACK_GAP = 30.0
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([-+NSEW]?) *{_PART} *(?:(?:\u00b0|\u00ba|DEG|:| ) *(?:{_PART} *(?:['\u2032\u2019: ] *"
    rf"(?:{_PART} *(?:\"|''|\u2033|\u201d)?)?)?)?)? *([NSEW]?)"
)


@dataclass(frozen=True, slots=True)
class AtName:
    """The fields of `@east@north@zone@letter@lat@lon@pano_id@tile@heading@...`. Unknown numbers are NaN."""

    east: float
    north: float
    zone: int | None = None
    letter: str = ""
    latitude: float = math.nan
    longitude: float = math.nan
    panorama: str = ""
    heading: float = math.nan
    timestamp: str = ""

    def fix(self) -> GpsFix | None:
        """None if the name has neither degrees nor a UTM zone."""
        if self.zone is not None and self.letter and self.east > 360:
            return from_utm(self.east, self.north, self.zone, self.letter)
        return valid_fix(self.latitude, self.longitude)


def parse_at_name(name: str | Path) -> AtName | None:
    """None unless the base name starts with `@east@north@`, or with `@@@@@latitude@longitude@`."""
    parts = Path(name).name.split("@")[:-1] + [""] * 14
    east, north, zone, latitude, longitude, heading = (as_number(parts[i]) for i in (1, 2, 3, 5, 6, 9))
    if parts[0] or not (math.isfinite(east + north) or valid_fix(latitude, longitude)):
        return None
    panorama = "" if parts[7] == "None" else parts[7]
    number = int(zone) if 1 <= zone <= 60 else None
    return AtName(east, north, number, parts[4].upper(), latitude, longitude, panorama, heading, parts[13])


def look_like_degrees(points: np.ndarray, least_extent: float) -> bool:
    """Whether positions are in the range of degrees, and too close together to be metres."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points) or (np.sort(np.abs(points).max(axis=0)) > (90, 360)).any():
        return False
    points = np.unique(points, axis=0)
    if len(points) < 2 or np.allclose(points, points.round(2), rtol=0, atol=1e-6):  # Whole centimetres.
        return False
    from scipy.spatial import KDTree

    spacing = np.median(KDTree(points).query(points, [2])[0])
    return bool(spacing < 0.01 or np.hypot(*np.ptp(points, axis=0)) < least_extent)


def check_at_names(paths: Iterable[Path]) -> None:
    """Refuse names whose degrees would be taken for metres."""
    names = {path: name for path in paths if (name := parse_at_name(path)) and not name.fix()}
    points = np.array([(name.east, name.north) for name in names.values()]).reshape(-1, 2)
    if look_like_degrees(points, 1.0) and not photo_position(first := next(iter(names))):
        raise degrees_for_metres(first)


def degrees_for_metres(example: Path) -> VprError:
    return VprError(
        f"names such as {example} look like degrees, but @east@north@ is in metres; "
        "name them @@@@@latitude@longitude@ or, if they are metres, round them to two decimals"
    )


def valid_fix(latitude: float, longitude: float, *rest: float) -> GpsFix | None:
    """None for NaN, impossible degrees, and the 0, 0 that receivers give before their first fix."""
    possible = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude)
    return GpsFix(latitude, longitude, *rest) if possible else None


def from_utm(east: float, north: float, zone: int, letter: str) -> GpsFix | None:
    """`letter` is the latitude band: C to M lie south of the equator, N to X north."""
    longitude, latitude = utm_projection(zone, letter < "N")(east, north, inverse=True)
    return valid_fix(latitude, longitude)


@cache
def utm_projection(zone: int, south: bool) -> Any:
    from pyproj import Proj

    return Proj(proj="utm", zone=zone, ellps="WGS84", south=south)


def photo_position(path: Path) -> GpsFix | None:
    name = parse_at_name(path)
    return (name and name.fix()) or valid_fix(*(exif_position(path) or (math.nan, math.nan)))


class Geotags:
    """A table of positions, by image name or by time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named: ByName[GpsFix] = ByName(
            path, lambda one, other: (one.latitude, one.longitude) == (other.latitude, other.longitude)
        )
        self.timed: Timeline[GpsFix] = Timeline(capacity=1 << 62)
        self.own_gap = 0.0  # Seconds that a track bridges, whatever `max_gap` is.

    def find(self, image: Path | None, stamp: float | None = None, max_gap: float = 2.0) -> GpsFix | None:
        if self.named:
            return self.named.find(image) if image else None
        return None if stamp is None else fix_at(self.timed, stamp, max_gap, self.own_gap)


def read_geotags(path: Path) -> Geotags:
    read_track = {".gpx": gpx_points, ".srt": subtitle_points}.get(path.suffix.lower())
    if read_track is None:
        return _read_table(path)
    geotags = Geotags(path)
    for stamp, *position in sorted(read_track(path)):
        if fix := valid_fix(*position):
            geotags.timed.add(stamp, fix)
    if not geotags.timed.stamps:
        raise VprError(f"{path} holds no positions with times")
    # Loggers write a point every few seconds, and fewer on a straight road.
    if len(steps := np.diff(geotags.timed.stamps)):
        geotags.own_gap = min(3 * float(np.median(steps)), _LONGEST_TRACK_GAP)
    return geotags


def _read_table(path: Path) -> Geotags:
    table = read_table(path, _COLUMNS)
    keys = table.columns.keys()
    _check_titles(table)
    geotags, timed, count = Geotags(path), [], 0
    for row in table:
        if (fix := _row_fix(row)) is None:
            continue
        count += 1
        if "name" in keys:
            if not row.text("name"):
                raise row.error("the position has no image name; add it, or remove the line")
            geotags.named.add(row.text("name"), fix)
        elif math.isfinite(stamp := row.seconds("time")):
            timed.append((stamp, fix))
    if not count:
        raise VprError(f"{path} holds no positions")
    check_times(path, [stamp for stamp, _ in timed])
    for stamp, fix in sorted(timed, key=lambda item: item[0]):
        geotags.timed.add(stamp, fix)
    return geotags


def _check_titles(table: TextTable) -> None:
    keys = table.columns.keys()
    pair = ("latitude", "longitude") if keys >= {"latitude", "longitude"} else ("east", "north", "zone")
    if not (keys & {"name", "time"} and keys >= set(pair)):
        raise VprError(
            f"{table.path} needs columns titled image (or time), latitude and longitude "
            "(or east, north and zone)"
        )
    table.check_alike(*pair[:2])
    if "width" in keys and "altitude" in keys and table.title("altitude").lower() == "height":
        del table.columns["altitude"]  # It is the image's.
    if "altitude" not in keys:
        table.refuse_unread(_MAYBE_ALTITUDE.match, "may be an altitude; title it altitude, or remove it")


def _row_fix(row: Row) -> GpsFix | None:
    if row.table.columns.keys() >= {"latitude", "longitude"}:
        latitude, longitude = _degrees(row, "latitude", "NS"), _degrees(row, "longitude", "EW")
        if math.isnan(latitude) != math.isnan(longitude) or abs(latitude) > 90 or abs(longitude) > 360:
            raise row.error(f"latitude {latitude:g}, longitude {longitude:g} is no position in degrees")
    else:
        east, north = row.number("east"), row.number("north")
        if math.isnan(east) and math.isnan(north):
            return None
        zone = re.fullmatch(r"0?([1-9]|[1-5]\d|60) *([C-X])", row.text("zone").upper())
        fix = zone and from_utm(east, north, int(zone[1]), zone[2])
        if not zone or not fix:
            raise row.error("a UTM position is east and north in metres, and a zone with its band, like 30U")
        if zone[2] == "S" and not 31.9 < fix.latitude < 40.1:
            raise row.error("the zone's S is the band from 32 to 40 degrees north; for the south write M")
        latitude, longitude = fix.latitude, fix.longitude
    return valid_fix(latitude, longitude, _altitude(row), row.number("sigma") or math.nan)


def _altitude(row: Row) -> float:
    """From -12.5, or from ExifTool's `12.5 m Below Sea Level`, whose side may have a column of its own."""
    match = re.fullmatch(r"(?i)(.*\d) *m(?: (above|below) sea level)?", row.text("altitude"))
    altitude = row.parse_number(match[1]) if match else row.number("altitude")
    side = (match and match[2]) or row.text("altitude_side")
    return -abs(altitude) if side.lower().startswith(("1", "below")) else altitude


def _degrees(row: Row, key: str, sides: str) -> float:
    """From -51.5, 51.5 S or 51 deg 30' 0" S."""
    text, scale = row.text(key), row.table.scale(key)
    match = _ANGLE.fullmatch(text.upper().replace("\u2212", "-")) if abs(scale) == 1 else None
    if match:
        size = sum(float((match[2 + power] or "0").replace(",", ".")) / 60**power for power in range(3))
        marks = {match[1], match[5]}
    else:
        number = row.parse_number(text)
        size, marks = abs(number * scale), {"-" if number < 0 else ""}
    marks |= {row.text(f"{key}_side")[:1].upper(), *(set(row.text("hemisphere")[:1].upper()) & set(sides))}
    if marks - {"", "+", "-", *sides} or marks >= set(sides):
        raise row.error(f"{text!r} is not a {key}; check the order of the columns")
    if scale < 0 and marks & {"-", sides[0]}:
        raise row.error(f"{text!r} under {row.table.title(key)!r} may lie on either side; title it {key}")
    return -size if scale < 0 or marks & {"-", sides[1]} else size
