"""A map's places in formats that other tools read."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.evaluation.descriptor_files import write_header
from vpr.geometry import pose_vector
from vpr.report.geojson import GeoJsonWriter
from vpr.report.output import CsvWriter

FILES = ("places.csv", "places.geojson", "descriptors.npy")
POSITION_COLUMNS = ("latitude", "longitude", "altitude", "sigma", "x", "y", "z", "qx", "qy", "qz", "qw")


def position_cells(place: Place) -> list[float | None]:
    gps = place.gps
    fix = [None] * 4 if gps is None else [gps.latitude, gps.longitude, gps.altitude, gps.sigma]
    return [*fix, *([None] * 7 if place.pose is None else pose_vector(np.array(place.pose)).tolist())]


def export_map(database: PlaceDatabase, folder: Path) -> Iterator[Place]:
    """Yield each place as it is written. Row i of the descriptors is row i of the table."""
    fields, rows = ("recording", "id", "name", "stamp"), 0
    with (
        CsvWriter(folder / "places.csv", (*fields, *POSITION_COLUMNS)) as table,
        closing(GeoJsonWriter(folder / "places.geojson")) as points,
        (folder / "descriptors.npy").open("wb") as descriptors,
    ):
        write_header(descriptors, (0, database.encoder.dimension))
        try:
            for place in database:
                about = {name: getattr(place, name) for name in fields}
                descriptors.write(database.vectors(place.key)[0].astype("<f4").tobytes())
                table.write([*about.values(), *position_cells(place)])
                rows += 1
                if place.gps:
                    points.add_point(place.gps, about)
                yield place
        finally:
            write_header(descriptors, (rows, database.encoder.dimension))
