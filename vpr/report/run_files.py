"""The result files of a run that are written frame by frame."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

from vpr.database.place import Place
from vpr.frame import Frame
from vpr.geometry import pose_vector
from vpr.loops.result import Candidate, Result
from vpr.report.geojson import GeoJsonWriter
from vpr.report.output import COMMON_FILES, CsvWriter

SCORE_FILES = ("loop_metrics.json", "loop_curve.csv", "loop_report.html")
RUN_FILES = (
    *COMMON_FILES,
    *SCORE_FILES,  # Those of an earlier run would no longer be true.
    *(
        "loops.csv",
        "frames.csv",
        "graph.g2o",
        "odometry.tum",
        "corrected.tum",
        "localised.tum",
        "track.geojson",
    ),
)
_POSE = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_LOOP_COLUMNS = [
    *("query_id", "match_id", "query_stamp", "match_stamp", "score", *_POSE),
    *("query_recording", "match_recording", "similarity", "agreement", "inliers", "has_scale"),
    *(f"unscaled_{name}" for name in _POSE),
    *("query_name", "match_name"),
    *(f"body_{name}" for name in _POSE),
    *("query_sensor", "match_sensor"),
]
_FRAME_COLUMNS = [
    *("id", "stamp", "reason", "best_id", "score", "latitude", "longitude", "altitude", "x", "y", "z"),
    *("gate", "keyframe", "best_recording", "best_in_run", "similarity", "agreement", "name", "sensor"),
]


class RunFiles(ExitStack):
    """The GeoJSON file begins with the first frame that has a fix."""

    def __init__(self, folder: Path, recording: str) -> None:
        super().__init__()
        self._folder, self._recording = folder, recording
        self._loops = self.enter_context(CsvWriter(folder / "loops.csv", _LOOP_COLUMNS))
        self._frames = self.enter_context(CsvWriter(folder / "frames.csv", _FRAME_COLUMNS))
        self._geojson: GeoJsonWriter | None = None
        self._first_key: int | None = None
        self._flushed = -1.0
        self.keyframes = self.metric_loops = self.without_extrinsics = 0

    def is_own(self, place: Place) -> bool:
        """Whether this run made the place. An earlier run's ids repeat ours, even in the same recording."""
        return self._first_key is not None and place.key >= self._first_key

    def add(self, frame: Frame, result: Result) -> None:
        if self._first_key is None and result.place:
            self._first_key = result.place.key
        keyframe = result.gate not in ("blank", "stationary")
        self.keyframes += keyframe
        self._frame_row(frame, result, keyframe)
        if frame.gps:
            path = self._folder / "track.geojson"
            self._geojson = self._geojson or self.enter_context(closing(GeoJsonWriter(path)))
            self._geojson.add_fix(frame.gps)
        if result.loop:
            self._loop_row(frame, result.loop)
            self._loop_geometry(frame, result.loop)
        if time.monotonic() - self._flushed > 0.5:
            self._flushed = time.monotonic()
            self._frames.flush()

    def _frame_row(self, frame: Frame, result: Result, keyframe: bool) -> None:
        best, gps = result.loop or result.best, frame.gps
        self._frames.write(
            [
                *(frame.id, frame.stamp, result.reason),
                *((best.match_id, best.score) if best else [None] * 2),
                *((gps.latitude, gps.longitude, gps.altitude) if gps else [None] * 3),
                *([None] * 3 if frame.pose is None else frame.pose[:3, 3].round(6).tolist()),
                *(result.gate, int(keyframe)),
                *((best.place.recording, int(self.is_own(best.place))) if best else [None] * 2),
                *(_evidence(best) if best else [None] * 2),
                *(frame.name, frame.sensor),
            ]
        )

    def _loop_row(self, frame: Frame, loop: Candidate) -> None:
        constraint, empty = loop.constraint, [None] * 7
        pose = pose_vector(constraint.pose).round(9).tolist() if constraint else empty
        has_scale = bool(constraint and constraint.has_scale)
        edge = constraint and constraint.body
        self.metric_loops += has_scale
        self._loops.write(
            [
                *(frame.id, loop.match_id, frame.stamp, loop.match_stamp, loop.score),
                *(pose if has_scale else empty),
                *(self._recording, loop.place.recording, *_evidence(loop)),
                *((constraint.inliers, int(has_scale)) if constraint else [None] * 2),
                *(empty if has_scale else pose),
                *(frame.name, loop.place.name),
                *(pose_vector(edge.pose).round(9).tolist() if edge else empty),
                *(frame.sensor, loop.sensor),
            ]
        )
        self._loops.flush()

    def _loop_geometry(self, frame: Frame, loop: Candidate) -> None:
        match = loop.place
        if self._geojson and frame.gps and match.gps:
            properties = {"query_id": frame.id, "match_id": match.id, "match_recording": match.recording}
            self._geojson.add_loop(frame.gps, match.gps, {**properties, "score": float(loop.score)})
        is_metric = frame.pose is not None and loop.constraint and loop.constraint.has_scale
        self.without_extrinsics += bool(is_metric and frame.camera and frame.camera.body_from_camera is None)


def _evidence(candidate: Candidate) -> tuple[float, float]:
    return round(float(candidate.similarity), 4), round(float(candidate.agreement), 4)
