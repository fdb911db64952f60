"""A map's places in formats that other tools read."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.geometry import pose_vector
from vpr.report.output import CsvWriter

FILES = ("places.csv", "places.geojson", "descriptors.npy")
POSITION_COLUMNS = ("latitude", "longitude", "altitude", "sigma", "x", "y", "z", "qx", "qy", "qz", "qw")


def position_cells(place: Place) -> list[float | None]:
    gps = place.gps
    fix = [None] * 4 if gps is None else [gps.latitude, gps.longitude, gps.altitude, gps.sigma]
    return [*fix, *([None] * 7 if place.pose is None else pose_vector(np.array(place.pose)).tolist())]


def export_map(database: PlaceDatabase, folder: Path) -> Iterator[Place]:
    """Yield each place as it is written. Row i of the descriptors is row i of the table."""
    columns = ("recording", "id", "name", "stamp", *POSITION_COLUMNS)
    with (
        CsvWriter(folder / "places.csv", columns) as table,
        (folder / "places.geojson").open("w", encoding="utf-8") as points,
        (folder / "descriptors.npy").open("wb") as descriptors,
    ):

        def write_header(rows: int) -> None:
            shape = rows, database.encoder.dimension
            descriptors.seek(0)
            np.lib.format.write_array_header_1_0(
                descriptors, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )

        write_header(0)  # The format leaves room for the count to grow.
        points.write('{"type": "FeatureCollection", "features": [')
        rows, separator = 0, "\n"
        try:
            for place in database:
                descriptors.write(database.vectors(place.key)[0].astype("<f4").tobytes())
                table.write([place.recording, place.id, place.name, place.stamp, *position_cells(place)])
                rows += 1
                if feature := _feature(place):
                    points.write(separator + json.dumps(feature))
                    separator = ",\n"
                yield place
        finally:
            points.write("\n]}\n")
            write_header(rows)


def _feature(place: Place) -> dict | None:
    if place.gps is None:
        return None
    point = [math.remainder(place.gps.longitude, 360), place.gps.latitude]
    return {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": point},
        "properties": {
            "recording": place.recording,
            "id": place.id,
            "name": place.name,
            "stamp": place.stamp,
        },
    }
