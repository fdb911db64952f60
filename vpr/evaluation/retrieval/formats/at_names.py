"""Folders of images named `@east@north@zone@letter@...`."""

from collections import Counter
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import folder_pair, image_pair, listing
from vpr.evaluation.retrieval.split import DEFAULT_RADIUS, Positions, Split, SplitRequest, geotagged_split
from vpr.geometry import east_north_up
from vpr.sources.geotags import AtName, degrees_for_metres, look_like_degrees, parse_at_name, utm_projection


def recognises(request: SplitRequest) -> bool:
    return bool(folder_pair(request)) and any(
        path.name.startswith("@") for images in image_pair(request) for path in images
    )


def read(request: SplitRequest) -> Split:
    # Other tools' descriptor files are in plain sorted order, or in that of the list.
    database, queries = (
        images if listing(folder) else sorted(images, key=str)
        for images, folder in zip(image_pair(request), folder_pair(request) or (), strict=True)
    )
    paths = database + queries
    names = [_parse(path) for path in paths]
    given = np.array([(name.east, name.north) for name in names]).reshape(-1, 2)
    in_degrees = look_like_degrees(given, request.settings.radius or DEFAULT_RADIUS)
    if in_degrees or np.isnan(given).any():
        degrees = np.array([_degrees(*named, in_degrees) for named in zip(paths, names, strict=True)])
        points, areas = east_north_up(degrees, degrees[0]), np.zeros(len(names), int)
    else:
        points, areas = _planar(given, names)
    count = len(database)
    positions = Positions(points[:count], points[count:], (areas[:count], areas[count:]))
    return geotagged_split("utm-names", database, queries, positions, request.settings)


def _parse(path: Path) -> AtName:
    name = parse_at_name(path)
    if name is None:
        raise VprError(f"{path} has no position in its name; name it @east@north@.jpg, or remove it")
    return name


def _degrees(path: Path, name: AtName, in_degrees: bool) -> tuple[float, float]:
    if fix := name.fix():
        return fix.latitude, fix.longitude
    if in_degrees:
        raise degrees_for_metres(path)
    raise VprError(
        f"{path} has neither a UTM zone nor degrees in its name, and others have only degrees; add them"
    )


def _planar(points: np.ndarray, names: list[AtName]) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates and areas. A city that spans a border of UTM zones is brought into one of them."""
    zones = [(name.zone, "" < name.letter < "N") if name.zone else None for name in names]
    areas = np.zeros(len(names), int)
    homes: list[tuple[int, bool]] = []
    for zone, _ in Counter(filter(None, zones)).most_common():
        members = [index for index, other in enumerate(zones) if other == zone]
        home = next((other for other in homes if (other[0] - zone[0]) % 60 in (0, 1, 59)), zone)
        if home == zone:
            homes.append(zone)
        else:
            degrees = utm_projection(*zone)(points[members, 0], points[members, 1], inverse=True)
            points[members] = np.transpose(utm_projection(*home)(*degrees))
        areas[members] = homes.index(home)
    return points, areas
