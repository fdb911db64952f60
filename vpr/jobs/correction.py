"""The trajectories of a run: odometry and live poses as they come, and the corrected one at the end."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from vpr.frame import Frame
from vpr.graph.frames import corrected
from vpr.graph.graph import FIRST_VISITOR
from vpr.graph.records import Status, find
from vpr.graph.solution import Solution
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Result
from vpr.report.g2o import write_g2o
from vpr.report.run_page import Correction
from vpr.report.trajectory import tum_lines

_ROW = 18  # Numbers for a frame: the key and the motion of the last keyframe, and its own odometry.
_CHUNK = 10_000


class Trajectories(ExitStack):
    """A file begins with the first frame that has something to put in it."""

    def __init__(self, detector: LoopDetector, folder: Path) -> None:
        super().__init__()
        self._detector, self._folder, self._files = detector, folder, dict[str, IO[str]]()
        self._ids: dict[int, Any] = {}  # By key, of the run's own keyframes.
        self._last: dict[
            str, tuple[str, float | None]
        ] = {}  # By file, the camera and stamp of its last line.
        self.states: Counter[str] = Counter()

    @cached_property
    def _rows(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def _write(self, name: str, frame: Frame, pose: np.ndarray) -> bool:
        """One line for each instant, however many cameras saw it."""
        sensor, stamp = self._last.get(name, (frame.sensor, None))
        if sensor != frame.sensor and frame.stamp is not None and frame.stamp == stamp:
            return False
        self._last[name] = frame.sensor, frame.stamp
        if name not in self._files:
            self._files[name] = self.enter_context((self._folder / name).open("w+", encoding="utf-8"))
        self._files[name].writelines(tum_lines([frame.id if frame.stamp is None else frame.stamp], pose))
        return True

    def add(self, frame: Frame, result: Result) -> None:
        # While a map grows, the live poses depend on the timing of a thread.
        if self._detector.database.read_only:
            self.states[result.localisation.state] += 1
            if result.map_pose is not None:
                self._write("localised.tum", frame, result.map_pose)
        if frame.pose is not None:
            if (vertex := result.localisation.vertex) and vertex.key not in self._ids:
                # A panorama has a vertex for each view.
                first = result.place.key if result.place else next(reversed(self._ids), FIRST_VISITOR - 1) + 1
                self._ids |= dict.fromkeys(range(first, vertex.key + 1), frame.id)
            if self._write("odometry.tum", frame, frame.pose):
                self._rows.write(np.append(vertex or (np.nan, 0), frame.pose).tobytes())

    def finish(self, notes: list[str]) -> tuple[dict[str, Any] | None, Correction | None]:
        """Write corrected.tum and graph.g2o. Return what the summary and the page say of them."""
        if not self._ids:
            return None, None
        graph, database = self._detector.graph, self._detector.database
        solution, convention = graph.settle(), self._detector.settings.graph.convention
        nodes, links, _ = solution.snapshot
        write_g2o(self._folder / "graph.g2o", solution, self._ids, nodes["odometry"], convention)
        largest_shift = self._write_corrected(solution)

        own, own_links = np.isin(solution.keys, list(self._ids)), np.isin(links["key"], list(self._ids))
        held = own_links & (solution.status == Status.HELD_BACK)
        matches = zip(links["key"][held].tolist(), map(database.get, links["other"][held]), strict=True)
        frames, counts = np.unique(solution.frames[own], return_counts=True)
        frame = int(frames[counts.argmax()]) if len(frames) else -1
        inside, names = solution.frames == frame, database.recordings
        earth = solution.georeference(frame)
        joined = np.unique(nodes["recording"][inside & ~own]).astype(int)
        summary = {
            "vertices": len({self._ids[int(key)] for key in solution.keys[own]}),
            "loop_edges": int((own_links & ~held & np.isin(links["other"], list(self._ids))).sum()),
            "accepted_loops": int((own_links & (solution.status == Status.ACCEPTED)).sum()),
            "rejected_loops": int(held.sum()),
            "held_back": [
                [self._ids[int(key)], match.id, match.recording] for key, match in matches if match
            ],
            "largest_shift": largest_shift,
            "frame": graph.frame_name(frame),
            "joined": [names[number] for number in joined],
            "georeference": earth and earth.as_dict(),
        }
        if len(frames) > 1:
            notes.append(
                f"no loops join {len(frames) - 1} parts of the odometry to the rest; each has its own frame"
            )
        elif not own.all() and not len(joined):
            notes.append(
                "no loops join this recording to the map, so corrected.tum is in its odometry's frame"
            )
        if not (summary["accepted_loops"] or earth):
            return summary, None
        positions, accepted = solution.poses[:, :3, 3], own_links & (solution.status == Status.ACCEPTED)
        ends = np.column_stack([find(solution.keys, links[end][accepted]) for end in ("key", "other")])
        others = [positions[inside & ~own & (nodes["recording"] == number)] for number in joined]
        return summary, Correction(positions[own], others, positions[ends])

    def _write_corrected(self, solution: Solution) -> float:
        """Return how far a pose has moved at most, beyond the change of frame."""
        recording = self._detector.database.recording_number(self._detector.recording)
        lines, first, largest = self._files["odometry.tum"], None, 0.0
        lines.seek(0)
        self._rows.seek(0)
        with (self._folder / "corrected.tum").open("w", encoding="utf-8") as file:
            while data := self._rows.read(8 * _ROW * _CHUNK):
                rows = np.frombuffer(data).reshape(-1, _ROW)
                keys, odometry = np.nan_to_num(rows[:, 0], nan=min(self._ids)), rows[:, 2:].reshape(-1, 4, 4)
                poses = corrected(solution, recording, keys, rows[:, 1], odometry)
                file.writelines(tum_lines([line.split()[0] for line in islice(lines, len(rows))], poses))
                first = poses[0] @ np.linalg.inv(odometry[0]) if first is None else first
                largest = max(
                    largest, float(np.linalg.norm((poses - first @ odometry)[:, :3, 3], axis=1).max())
                )
        return largest
