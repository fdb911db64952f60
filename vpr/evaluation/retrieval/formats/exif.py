"""Folders of photographs with GPS positions in their EXIF data."""

from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import folder_pair, image_pair
from vpr.evaluation.retrieval.split import Positions, Split, SplitRequest, geotagged_split
from vpr.geometry import east_north_up
from vpr.sources.geotags import photo_position


def recognises(request: SplitRequest) -> bool:
    return bool(folder_pair(request)) and all(
        any(map(photo_position, images[:: len(images) // 16 + 1])) for images in image_pair(request)
    )


def read(request: SplitRequest) -> Split:
    database, queries = image_pair(request)
    degrees = np.array([_degrees(path) for path in database + queries])
    points = east_north_up(degrees, degrees[0])  # For the report's map; distances do not change.
    positions = Positions(points[: len(database)], points[len(database) :])
    return geotagged_split("exif", database, queries, positions, request.settings)


def _degrees(path: Path) -> tuple[float, float]:
    fix = photo_position(path)
    if fix is None:
        raise VprError(
            f"{path} has no GPS position, unlike others; remove it, or set evaluation.format=traverses"
        )
    return fix.latitude, fix.longitude
