"""Mapillary Street-Level Sequences, as downloaded: its root, `train_val`, or one city's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.split import Positions, Split, SplitRequest, geotagged_split
from vpr.sources.tables import Row, read_table
from vpr.sources.titles import Column

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def recognises(request: SplitRequest) -> bool:
    depths = ("", "*/", "train_val/*/")
    return any(any(request.path.glob(f"{depth}query/subtask_index.csv")) for depth in depths)


def read(request: SplitRequest) -> Split:
    settings = request.settings
    root = request.path / "train_val" if (request.path / "train_val").is_dir() else request.path
    cities = [root] if (root / "query").is_dir() else [root / city.lower() for city in settings.cities]
    for city in cities:
        if not (city / "query/postprocessed.csv").is_file():
            raise VprError(f"{city} has no positions; set evaluation.cities to cities under train_val")
    database, at_database, database_cities = _part(cities, "database", settings.subtask)
    queries, at_queries, query_cities = _part(cities, "query", settings.subtask)
    protocol = f"msls ({', '.join(city.absolute().name for city in cities)}; {settings.subtask})"

    def split_of(kept: list[int]) -> Split:
        positions = Positions(at_database, at_queries[kept], (database_cities, query_cities[kept]))
        return geotagged_split(protocol, database, [queries[query] for query in kept], positions, settings)

    positives = split_of(list(range(len(queries)))).subsets[0].positives
    kept = [query for query in range(len(queries)) if len(positives(query))]
    return replace(split_of(kept), precision="msls", dropped=len(queries) - len(kept))


def _part(cities: list[Path], part: str, subtask: str) -> tuple[list[Path], np.ndarray, np.ndarray]:
    """The images that belong to the subtask and are no panoramas, their positions and their cities."""
    paths, positions, areas = [], [], []
    for area, folder in enumerate(city / part for city in cities):
        placed = _rows(folder / "postprocessed.csv", "key", "easting", "northing")
        raw, tasks = _rows(folder / "raw.csv", "pano"), _rows(folder / "subtask_index.csv", subtask)
        if not len(placed) == len(raw) == len(tasks):
            raise VprError(f"the tables in {folder} differ in length; download them again")
        for row, camera, task in zip(placed, raw, tasks, strict=True):
            if {camera.text("key"), task.text("key")} - {"", row.text("key")}:
                raise row.error(
                    "raw.csv or subtask_index.csv has another key in this row; download them again"
                )
            if _flag(task, subtask) and not _flag(camera, "pano"):
                paths.append(folder / "images" / f"{row.text('key')}.jpg")
                positions.append((row.number("easting"), row.number("northing")))
                areas.append(area)
    return paths, np.array(positions).reshape(-1, 2), np.array(areas, int)


def _rows(path: Path, *columns: str) -> list[Row]:
    titles = ("key", "all", "s2w", *columns)  # A header is known by two titles, and not every table has keys.
    table = read_table(path, {title: Column(title) for title in titles})
    if missing := set(columns) - table.columns.keys():
        raise VprError(f"{path} has no column {missing.pop()!r}; download it again")
    return list(table)


def _flag(row: Row, column: str) -> bool:
    if row.text(column).lower() not in _FLAGS:
        raise row.error(f"{column} must be True or False")
    return _FLAGS[row.text(column).lower()]
