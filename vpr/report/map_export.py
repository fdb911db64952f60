"""A map's places in formats that other tools read."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.evaluation.retrieval.descriptor_files import write_header
from vpr.geometry import as_fix, pose_vector
from vpr.graph.graph import PoseGraph
from vpr.report.g2o import write_g2o
from vpr.report.geojson import GeoJsonWriter
from vpr.report.output import CsvWriter

FILES = ("places.csv", "places.geojson", "descriptors.npy", "graph.g2o")
POSITION_COLUMNS = ("latitude", "longitude", "altitude", "sigma", "x", "y", "z", "qx", "qy", "qz", "qw")
_GRAPH_COLUMNS = ("key", "frame", "map_latitude", "map_longitude", "map_altitude")


def position_cells(place: Place) -> list[float | None]:
    gps = place.gps
    fix = [None] * 4 if gps is None else [gps.latitude, gps.longitude, gps.altitude, gps.sigma]
    return [*fix, *([None] * 7 if place.pose is None else pose_vector(np.array(place.pose)).tolist())]


def _fitted_degrees(graph: PoseGraph) -> np.ndarray:
    solution = graph.settled
    degrees = np.full((len(solution.keys), 3), np.nan)
    for frame in np.unique(solution.frames).tolist():
        if earth := solution.georeference(frame):
            degrees[solution.frames == frame] = earth.degrees(solution.poses[solution.frames == frame, :3, 3])
    return degrees


def export_map(database: PlaceDatabase, graph: PoseGraph, folder: Path, convention: str) -> Iterator[Place]:
    """Yield each place as it is written. Row i of the descriptors is row i of the table."""
    fields, rows = ("recording", "id", "name", "stamp"), 0
    solution, fitted = graph.settle(), _fitted_degrees(graph)
    if len(graph):
        keys = solution.keys.astype(int).tolist()
        write_g2o(
            folder / "graph.g2o", solution, dict(zip(keys, keys, strict=True)), solution.poses, convention
        )
    with (
        CsvWriter(folder / "places.csv", (*fields, *POSITION_COLUMNS, *_GRAPH_COLUMNS)) as table,
        closing(GeoJsonWriter(folder / "places.geojson")) as points,
        (folder / "descriptors.npy").open("wb") as descriptors,
    ):
        write_header(descriptors, (0, database.encoder.dimension))
        try:
            for place in database:
                about = {name: getattr(place, name) for name in fields}
                descriptors.write(database.vectors(place.key)[0].astype("<f4").tobytes())
                row, cells = (
                    solution.row(place.key),
                    position_cells(replace(place, pose=graph.pose_of(place))),
                )
                degrees = [math.nan] * 3 if row is None else fitted[row].tolist()
                table.write([*about.values(), *cells, place.key, graph.frame_of(place), *degrees])
                rows += 1
                if fix := as_fix(degrees) or place.gps:
                    points.add_point(fix, about)
                yield place
        finally:
            write_header(descriptors, (rows, database.encoder.dimension))
