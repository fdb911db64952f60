"""The results of `vpr query`: two tables, a summary and a page of pictures."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.position import Position, estimate_position
from vpr.database.thumbnail import THUMBNAIL
from vpr.geometry import GpsFix, east_north_up, ground_distance, pose_vector
from vpr.loops.result import Candidate
from vpr.matching.hand_eye import position_sigma
from vpr.report.chart import Chart, Series
from vpr.report.map_export import POSITION_COLUMNS, position_cells
from vpr.report.output import COMMON_FILES, CsvWriter, path_cell, write_json
from vpr.report.page import image_uri, render

FILES = (*COMMON_FILES, "positions.csv", "predictions.csv")
_MAX_PICTURED = 100
_MAX_STRIP = 5
_MAX_PLOTTED = 5000
_PREDICTIONS = (
    *("query", "rank", "match", "score", "similarity", "recording", "match_id", *POSITION_COLUMNS),
    *("left", "top", "right", "bottom"),
)
_POSITIONS = (
    *("query", "latitude", "longitude", "x", "y", "z"),
    *("recording", "score", "support", "error", "note"),
    *("qx", "qy", "qz", "qw", "sigma"),
)

Region = Sequence[float]  # The edges, as fractions of the image.


@dataclass(frozen=True)
class Answer:
    path: Path
    image: np.ndarray | None = None
    candidates: Sequence[Candidate] = ()
    own_position: GpsFix | None = None
    regions: Sequence[Region | None] = ()  # With tiles, the part of each candidate's image that matched.
    problem: str = ""
    pose: np.ndarray | None = None  # The camera in the map's frame, if that is verified ...
    doubt: str = ""  # ... or why a calibrated image has none.

    @cached_property
    def position(self) -> Position:
        found = estimate_position([c.place for c in self.candidates], [c.score for c in self.candidates])
        if self.pose is None:
            return found
        return Position(
            found.gps, self.pose[:3, 3], sum(one.constraint is not None for one in self.candidates)
        )

    @property
    def sigma(self) -> float | None:
        """Of the pose's position, in its least sure direction."""
        constraint = None if self.pose is None else self.candidates[0].constraint
        return round(position_sigma(constraint), 4) if constraint else None

    @property
    def error(self) -> float | None:
        estimate = self.position.gps
        return ground_distance(estimate, self.own_position) if estimate and self.own_position else None

    @property
    def verdict(self) -> str:
        if not self.candidates:
            return f"skipped: {self.problem}" if self.problem else "no match: too little texture to recognise"
        text = _where(self.position.gps, self.position.point) or "the best match has no position"
        if self.pose is not None:
            text += f", a verified pose with a sigma of {self.sigma:.2f} m"
        elif self.doubt:
            text += f", no pose: {self.doubt}"
        elif self.position.gps:
            text += f" ({self.position.support} of {len(self.candidates)} matches are there)"
        return text if self.error is None else f"{text}, {self.error:.1f} m from the photo's own position"

    def lines(self) -> list[str]:
        ranks = (
            f"  {rank:2}  {c.score:.3f}  {_label(c.place)}  {_where(c.place.gps, _point(c.place))}".rstrip()
            + ("" if region is None else "  region {:.2f} {:.2f} {:.2f} {:.2f}".format(*region))
            for rank, (c, region) in enumerate(zip(self.candidates, self.regions, strict=True), 1)
        )
        return [f"{self.path}: {self.verdict}", *ranks]


def _point(place: Place) -> np.ndarray | None:
    return None if place.pose is None else place.pose[:3, 3]


def _where(gps: GpsFix | None, point: np.ndarray | None) -> str:
    if gps:
        return f"{gps.latitude:.6f}, {gps.longitude:.6f}"
    return "" if point is None else "x {:.2f}, y {:.2f}, z {:.2f}".format(*point)


def _label(place: Place) -> str:
    return f"{place.recording}: {place.name or place.id}"


class QueryReport:
    """Rows are written as they come, and the page on leaving, also after Ctrl-C."""

    def __init__(self, folder: Path, database: PlaceDatabase) -> None:
        self._folder, self._database, self._files = folder, database, ExitStack()
        self._predictions = self._files.enter_context(CsvWriter(folder / "predictions.csv", _PREDICTIONS))
        self._positions = self._files.enter_context(CsvWriter(folder / "positions.csv", _POSITIONS))
        self._pictured: list[dict[str, Any]] = []
        self._estimates: list[GpsFix] = []
        self._errors: list[float] = []
        self._count = self._answered = self._unreadable = self._posed = 0

    def __enter__(self) -> "QueryReport":
        return self

    def add(self, answer: Answer) -> None:
        self._count += 1
        self._unreadable += bool(answer.problem)
        query = path_cell(answer.path)
        if not answer.candidates:
            self._positions.write([query, *[None] * 9, answer.verdict, *[None] * 5])
        else:
            self._add_match(query, answer)
        if answer.image is not None and len(self._pictured) < _MAX_PICTURED:
            matches = [
                (self._thumbnail(c.place), _label(c.place), c.score, region)
                for c, region in zip(answer.candidates[:_MAX_STRIP], answer.regions, strict=False)
            ]
            image = image_uri(answer.image, 320)
            self._pictured.append(
                {"name": answer.path, "verdict": answer.verdict, "image": image, "matches": matches}
            )

    def _add_match(self, query: str, answer: Answer) -> None:
        self._answered += 1
        for rank, (c, region) in enumerate(zip(answer.candidates, answer.regions, strict=True), 1):
            match = path_cell(c.place.name) or c.place.id
            cells = query, rank, match, c.score, c.similarity, c.place.recording, c.place.id
            self._predictions.write([*cells, *position_cells(c.place), *(region or ("",) * 4)])
        best, gps, point = answer.candidates[0], answer.position.gps, answer.position.point
        degrees = (gps.latitude, gps.longitude) if gps else (None, None)
        where = *degrees, *([None] * 3 if point is None else point), best.place.recording
        turn = [None] * 4 if answer.pose is None else pose_vector(answer.pose)[3:].round(9).tolist()
        note = answer.doubt and f"no pose: {answer.doubt}"
        self._positions.write(
            [query, *where, best.score, answer.position.support, answer.error, note, *turn, answer.sigma]
        )
        self._posed += answer.pose is not None
        self._estimates += [gps] if gps else []
        self._errors += [] if answer.error is None else [answer.error]

    def _thumbnail(self, place: Place) -> str | None:
        data = self._database.attachment(place.key, THUMBNAIL)
        return None if data is None else image_uri(data)

    def _chart(self) -> Chart | None:
        if not self._estimates:
            return None
        origin = self._estimates[0]
        keys = self._database.near(origin, np.inf)
        places = map(self._database.get, keys[:: len(keys) // _MAX_PLOTTED + 1])
        series = [
            Series("places", _east_north([p.gps for p in places if p and p.gps], origin), "dots", "grey"),
            Series("estimates", _east_north(self._estimates[:_MAX_PLOTTED], origin), "dots", "red"),
        ]
        return Chart(series, "east of the first estimate (m)", "north (m)", equal=True, size=(1100, 420))

    def __exit__(self, *_: object) -> None:
        self._files.close()
        median = float(np.median(self._errors)) if self._errors else None
        counts = {"places": len(self._database), "queries": self._count, "answered": self._answered}
        counts |= {"poses": self._posed} if self._posed else {}
        write_json(
            self._folder / "summary.json", counts | {"unreadable": self._unreadable, "median_error": median}
        )
        figures: list[tuple[str, object]] = [(name.capitalize(), count) for name, count in counts.items()]
        render(
            "query.html",
            self._folder / "report.html",
            title="Where was this taken?",
            subtitle=str(self._database.path),
            figures=figures + ([] if median is None else [("Median error", f"{median:.1f} m")]),
            overview=self._chart(),
            queries=self._pictured,
            omitted=self._count - len(self._pictured),
        )


def _east_north(fixes: Sequence[GpsFix], origin: GpsFix) -> np.ndarray:
    degrees = np.reshape([(fix.latitude, fix.longitude) for fix in fixes], (-1, 2))
    return east_north_up(degrees, (origin.latitude, origin.longitude))[:, :2]
