"""Where a photo was taken: from its `@` name, its EXIF data, or a table."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, Generic, TypeVar

from PIL import ExifTags, Image

from vpr.errors import VprError
from vpr.geometry import GpsFix
from vpr.sources.tables import NAME, TIME, Row, check_times, read_table
from vpr.sources.timeline import Timeline, fix_at

T = TypeVar("T")

_TITLES = {
    "name": NAME,
    "time": TIME,
    "latitude": r"(gps|field)?lat(itude)?(deg|dd)?",
    "longitude": r"(gps|field)?(lon|long|lng|longitude)(deg|dd)?",
    "latitude_side": r"(gps)?lat(itude)?ref|ns",
    "longitude_side": r"(gps)?lon(gitude)?ref|ew",
    "altitude": r"(gps|field)?(alt|altitude|ele|elevation)m?",
    "sigma": r"(sigma|accuracy|horizontalaccuracy|hacc|eph)m?",
    "east": r"(utm)?east(ing)?m?",
    "north": r"(utm)?north(ing)?m?",
    "zone": r"(utm)?zone",
}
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
        if self.zone is not None and self.letter:
            return from_utm(self.east, self.north, self.zone, self.letter)
        return valid_fix(self.latitude, self.longitude)


def parse_at_name(name: str | Path) -> AtName | None:
    """None unless the base name starts with `@east@north@`."""
    parts = Path(name).name.split("@")[:-1] + [""] * 14
    east, north, zone, latitude, longitude, heading = (_number(parts[i]) for i in (1, 2, 3, 5, 6, 9))
    if parts[0] or not math.isfinite(east + north):
        return None
    panorama = "" if parts[7] == "None" else parts[7]
    number = int(zone) if 1 <= zone <= 60 else None
    return AtName(east, north, number, parts[4].upper(), latitude, longitude, panorama, heading, parts[13])


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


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
    return (name and name.fix()) or _exif_position(path)


def _exif_position(path: Path) -> GpsFix | None:
    gps = ExifTags.GPS
    try:
        with Image.open(path) as image:
            if "exif" not in image.info and image.format != "TIFF":  # Else Pillow decodes a whole PNG.
                return None
            tags = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        angles = []
        for value, side in ((gps.GPSLatitude, gps.GPSLatitudeRef), (gps.GPSLongitude, gps.GPSLongitudeRef)):
            degrees, *rest = map(_number, tags[value])
            degrees += sum(part / 60**power for power, part in enumerate(rest, 1) if not math.isnan(part))
            angles.append(-degrees if tags[side][:1].upper() in ("S", "W") else degrees)
    except Exception:  # Missing or damaged metadata is no reason to refuse a photo.
        return None
    if tags.get(gps.GPSStatus) == "V":  # The receiver says that the measurement is void.
        return None
    altitude = _number(tags.get(gps.GPSAltitude)) * (-1 if tags.get(gps.GPSAltitudeRef) in (1, b"\1") else 1)
    return valid_fix(angles[0], angles[1], altitude, _number(tags.get(gps.GPSHPositioningError)) or math.nan)


class ByName(Generic[T]):
    """Values listed by image name, whatever the letter case or slashes, with or without folder or suffix."""

    def __init__(self, entries: Iterable[tuple[str, T]] = ()) -> None:
        self._entries: dict[str, list[tuple[tuple[str, ...], T]]] = {}
        for name, value in entries:
            self.add(name, value)

    def add(self, name: str, value: T) -> None:
        *folders, base = _name_parts(name) or ("",)
        self._entries.setdefault(base, []).append((tuple(folders[::-1]), value))

    def find(self, path: Path) -> list[T]:
        """The entries that share the most folders with `path`; several if the list is ambiguous."""
        *folders, base = _name_parts(str(path.absolute()))
        entries = self._entries.get(base) or self._entries.get(base.rpartition(".")[0], [])

        def agreement(listed: tuple[str, ...]) -> int:
            pairs = enumerate(zip(listed, folders[::-1], strict=False))
            return next((depth for depth, (one, other) in pairs if one != other), len(listed))

        depths = [(agreement(listed), agreement(listed) == len(listed)) for listed, _ in entries]
        deepest = max(depths, default=None)
        return [value for depth, (_, value) in zip(depths, entries, strict=True) if depth == deepest]


def _name_parts(name: str) -> tuple[str, ...]:
    return PureWindowsPath(unicodedata.normalize("NFKC", name).casefold()).parts


class Geotags:
    """A table of positions, by image name or by time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named: ByName[GpsFix] = ByName()
        self.timed: Timeline[GpsFix] = Timeline(capacity=1 << 62)

    def find(self, image: Path | None, stamp: float | None = None, max_gap: float = 2.0) -> GpsFix | None:
        fixes = self.named.find(image) if image else []
        if len({(fix.latitude, fix.longitude) for fix in fixes}) > 1:
            raise VprError(f"{self.path} gives several positions for {image}; keep one, or add the folders")
        if fixes or stamp is None:
            return next(iter(fixes), None)
        return fix_at(self.timed, stamp, max_gap)


def read_geotags(path: Path) -> Geotags:
    table = read_table(path, _TITLES)
    keys = table.columns.keys()
    if not (
        keys & {"name", "time"} and (keys >= {"latitude", "longitude"} or keys >= {"east", "north", "zone"})
    ):
        raise VprError(
            f"{path} needs columns titled image (or time), latitude and longitude (or east, north and zone)"
        )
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
    altitude = re.sub(r"(?i) *m( above sea level)?$", "", row.text("altitude"))
    return valid_fix(latitude, longitude, row.parse_number(altitude), row.number("sigma") or math.nan)


def _degrees(row: Row, key: str, sides: str) -> float:
    """From -51.5, 51.5 S or 51 deg 30' 0" S."""
    match = _ANGLE.fullmatch(row.text(key).upper().replace("\u2212", "-"))
    if match is None:
        return row.number(key)
    marks = {match[1], match[5], row.text(f"{key}_side")[:1].upper()} - {"", "+"}
    if marks - {"-", *sides} or marks >= set(sides):
        raise row.error(f"{row.text(key)!r} is not a {key}; check the order of the columns")
    degrees = sum(float((match[2 + power] or "0").replace(",", ".")) / 60**power for power in range(3))
    return -degrees if marks & {"-", sides[1]} else degrees
