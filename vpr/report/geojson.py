"""GPS tracks, loops and places as GeoJSON, written as they come."""

import json
from pathlib import Path

from vpr.geometry import GpsFix

_PIECE = 1000  # The track goes out in pieces of this many fixes.


class GeoJsonWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w", encoding="utf-8")
        self._file.write('{"type": "FeatureCollection", "features": [')
        self._separator = "\n"
        self._track: list[list[float]] = []

    def add_fix(self, fix: GpsFix) -> None:
        point = _point(fix)
        if self._track[-1:] != [point]:
            self._track.append(point)
        if len(self._track) == _PIECE:
            self._feature(self._track, {"kind": "track"})
            self._track = [point]

    def add_point(self, fix: GpsFix, properties: dict[str, object]) -> None:
        self._feature([_point(fix)], properties)

    def add_loop(self, query: GpsFix, match: GpsFix, properties: dict[str, object]) -> None:
        self._feature([_point(query), _point(match)], {"kind": "loop", **properties})

    def _feature(self, points: list[list[float]], properties: dict[str, object]) -> None:
        geometry = {"type": "Point", "coordinates": points[0]} if len(points) == 1 else _line(points)
        feature = {"type": "Feature", "geometry": geometry, "properties": properties}
        self._file.write(self._separator + json.dumps(feature))
        self._separator = ",\n"

    def close(self) -> None:
        with self._file:
            if self._track:
                self._feature(self._track, {"kind": "track"})
            self._file.write("\n]}\n")


def _point(fix: GpsFix) -> list[float]:
    return [round((fix.longitude + 180) % 360 - 180, 8), round(fix.latitude, 8)]


def _line(points: list[list[float]]) -> dict[str, object]:
    """Cut at the date line, or a viewer would draw the long way round the Earth."""
    parts = [points[:1]]
    for x, y in points[1:]:
        last_x, last_y = parts[-1][-1]
        if abs(x - last_x) > 180:
            edge = 180.0 if last_x > 0 else -180.0
            crossing = last_y + (y - last_y) * (edge - last_x) / (x + 2 * edge - last_x or 1)
            parts[-1].append([edge, crossing])
            parts.append([[-edge, crossing]])
        parts[-1].append([x, y])
    if len(parts) == 1:
        return {"type": "LineString", "coordinates": points}
    return {"type": "MultiLineString", "coordinates": parts}
