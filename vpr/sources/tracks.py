"""Positions by time from a GPX file, or from the subtitles that a drone writes beside its video."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from vpr.errors import VprError
from vpr.sources.spelling import as_number, parse_date
from vpr.sources.tables import check_size, text_lines

Point = tuple[float, float, float, float]  # Seconds, latitude, longitude, altitude.

_NUMBER = r"([-+]?\d+(?:\.\d+)?)"
_CUE = re.compile(r"(\d+):(\d\d):(\d\d)[,.](\d+) *-->")
_LABELLED = re.compile(rf"(?i)\b(latitude|longt?itude|altitude|abs_alt) *: *{_NUMBER}")
_ANGLE = rf" *(?:([NSEW]) *: *)?{_NUMBER} *"
_BRACKETED = re.compile(rf"\b(?:GPS|RTK) *\({_ANGLE},{_ANGLE}(?:, *{_NUMBER} *([mM])?)?")


def gpx_points(path: Path) -> Iterator[Point]:
    """Those of every track. Waypoints and routes are plans, not records."""
    check_size(path)
    try:
        for _, element in ElementTree.iterparse(path):
            if _tag(element) == "trkpt":
                fields = {_tag(child): (child.text or "").strip() for child in element}
                if fields.get("time") and fields.get("fix") != "none":
                    latitude, longitude = (float(element.get(key, "nan")) for key in ("lat", "lon"))
                    yield parse_date(fields["time"]), latitude, longitude, as_number(fields.get("ele"))
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise VprError(f"{path} is not a sound GPX file ({error}); export it again") from error


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def subtitle_points(path: Path) -> Iterator[Point]:
    """Times count from the start of the video."""
    time, text = math.nan, ""
    # Some drones write their degree signs in Latin-1.
    for _, line in chain(text_lines(path, errors="replace"), [(0, "0:00:00,0 -->")]):
        if cue := _CUE.match(line.strip()):
            if not math.isnan(time) and (position := _position(text, path)):
                yield time, *position
            time, text = 3600 * int(cue[1]) + 60 * int(cue[2]) + float(f"{cue[3]}.{cue[4]}"), ""
        elif len(text) < 10_000:
            text += f" {line}"


def _position(text: str, path: Path) -> tuple[float, float, float] | None:
    labelled = {name[:3].lower(): float(value) for name, value in _LABELLED.findall(text)}
    if labelled.keys() >= {"lat", "lon"}:
        return labelled["lat"], labelled["lon"], labelled.get("abs", labelled.get("alt", math.nan))
    if not (match := _BRACKETED.search(text)):
        return None
    sides, first, second = (match[1] or "") + (match[3] or ""), float(match[2]), float(match[4])
    if len(sides) == 2:  # Autel's GPS(W: 97.6, N: 30.4, 12m).
        first, second = (
            -abs(x) if side in "SW" else x for x, side in zip((first, second), sides, strict=True)
        )
        latitude_first = sides[0] in "NS"
    elif max(abs(first), abs(second)) > 90:
        latitude_first = abs(second) > 90
    elif match[6] or (match[5] or "0").isdigit():  # DJI's GPS(lat,lon,0.0M), or GPS(lon,lat,satellites).
        latitude_first = bool(match[6])
    else:
        raise VprError(f"{path}: {match[0]}) may give the latitude or the longitude first; convert it to GPX")
    return (first, second, math.nan) if latitude_first else (second, first, math.nan)
