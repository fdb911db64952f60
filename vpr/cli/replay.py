"""A source through the detector into a results folder: what `run`, `demo` and `calibrate` share."""

import signal
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from vpr.cli.overlap import ahead
from vpr.cli.progress import progress_bar
from vpr.config import Settings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.loops.detector import LoopDetector
from vpr.report.optimise import Correction, correct_trajectory
from vpr.report.output import check_output, prepare_output, write_config, write_json
from vpr.report.run_files import RUN_FILES, RunFiles
from vpr.report.run_page import write_run_page
from vpr.report.samples import RunSamples
from vpr.sources.opening import open_source
from vpr.sources.source import Source


class Interruption:
    """While active, the first Ctrl-C or SIGTERM is only noted, so that the run can end between two frames."""

    def __init__(self) -> None:
        self.signal = 0

    @contextmanager
    def deferred(self) -> Iterator[None]:
        previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def restore() -> None:
            for number, handler in previous.items():
                signal.signal(number, handler)

        def note(number: int, _: object) -> None:
            self.signal = number
            restore()

        for number in previous:
            signal.signal(number, note)
        try:
            yield
        finally:
            restore()


def replay(
    path: Path,
    settings: Settings,
    out: Path | None,
    *,
    config: Path | None = None,
    poses: Path | None = None,
    map_path: Path | None = None,
    localise: bool = False,
    recording: str | None = None,
    truth: np.ndarray | None = None,
) -> Path:
    """Write the results and print the summary. After an error or a signal they cover the frames so far."""
    if not path.exists():
        raise VprError(f"{path} does not exist; give a bag, a folder of images, a video or a data set")
    check_output(out, RUN_FILES, [path, poses, map_path, config, settings.source.geotags])
    cv2.setNumThreads(1)  # The work is already spread over the cores, a frame each.
    interruption, started = Interruption(), time.perf_counter()
    with (
        LoopDetector(settings, map_path, read_only=localise, recording=recording) as detector,
        open_source(path, settings.source, poses, detector.encoder.preferred_side) as source,
        threadpool_limits(1),
        closing(ahead(source, detector.prepare)) as frames,
    ):
        first = next(frames, None)
        if first is None:
            raise _nothing_usable(source.name, source.skipped)
        folder = prepare_output(out, "run", RUN_FILES)
        write_config(folder, detector.settings)
        with interruption.deferred():
            run = _Run(detector, source, folder, started)
            try:
                run.consume(chain([first], frames), interruption)
            except VprError as error:
                run.finish(f"stopped early: {error}", truth)
                raise VprError(f"{error} (the results so far are in {folder})") from error
            frames.close()
            if not run.samples.vectors.items and not interruption.signal:
                raise _nothing_usable(source.name, source.skipped + run.skipped + run.samples.gates)
            summary = run.finish(
                "interrupted: the results are partial" if interruption.signal else None, truth
            )
    print(_describe(summary, folder))
    if interruption.signal:
        raise SystemExit(128 + interruption.signal)
    return folder


def _nothing_usable(name: str, causes: Counter[str]) -> VprError:
    return VprError(f"{name} has no usable frame ({_counts(causes) or 'it is empty'}); check the input")


class _Run:
    def __init__(self, detector: LoopDetector, source: Source, folder: Path, started: float) -> None:
        self._detector, self._source, self._folder, self._started = detector, source, folder, started
        self._files = RunFiles(folder, detector.settings.graph, detector.recording)
        self._first_result = self._elapsed = self._detecting = 0.0
        self.samples = RunSamples(detector.database)
        self.skipped: Counter[str] = Counter()

    def consume(self, frames: Iterator[tuple[Frame, Any]], interruption: Interruption) -> None:
        with self._files as files, progress_bar("Finding loops", self._source.total) as update:
            for frame, encoding in frames:
                try:
                    prepared = encoding.result()
                except VprError as error:
                    self.skipped[str(error)] += 1
                    continue
                before = time.perf_counter()
                result = self._detector.process_frame(frame, prepared)
                self._detecting += time.perf_counter() - before
                files.add(frame, result)
                self.samples.add(frame, result, bool(result.loop and files.is_own(result.loop.place)))
                self._elapsed = time.perf_counter() - self._started
                self._first_result = self._first_result or self._elapsed
                update(int(frame.id or 0) + 1, f"{self.samples.gates['loop']} loops")
                if interruption.signal:
                    break

    def finish(self, stopped: str | None, truth: np.ndarray | None) -> dict[str, Any]:
        notes = [*filter(None, [stopped]), *self._source.notes]
        correction = self._correct(notes)
        files, gates, database = self._files, self.samples.gates, self._detector.database
        frames, streaming = gates.total(), self._elapsed - self._first_result
        summary: dict[str, Any] = {
            "source": self._source.name,
            "recording": self._detector.recording,
            "complete": stopped is None,
            "frames": frames,
            "keyframes": files.keyframes,
            "loops": gates["loop"],
            "metric_loops": files.metric_loops,
            "places": len(database),
            "evicted": database.evicted,
            "threshold": self._detector.settings.loops.threshold,
            "gates": dict(gates.most_common()),
            "skipped": dict(self._source.skipped + self.skipped),
            "notes": notes,
            "graph": files.graph
            and {
                "vertices": files.graph.vertices,
                "loop_edges": files.graph.loop_edges,
                "rejected_loops": correction and correction.rejected_loops,
                "largest_shift": correction and correction.largest_shift,
            },
            "timings": {
                "first_result_seconds": self._first_result,
                "frames_per_second": (frames - 1) / streaming if streaming else 0.0,
                "detector_milliseconds": 1000 * self._detecting / max(frames, 1),
                "total_seconds": time.perf_counter() - self._started,
            },
        }
        write_json(self._folder / "summary.json", summary)
        score = self._detector.encoder.score
        write_run_page(self._folder / "report.html", summary, self.samples, score, correction, truth)
        return summary

    def _correct(self, notes: list[str]) -> Correction | None:
        graph, settings = self._files.graph, self._detector.settings.graph
        if self._files.without_extrinsics:
            notes.append(
                f"{self._files.without_extrinsics} metric loops are not in graph.g2o, because the camera's "
                "pose on the body is unknown; record /tf_static or set source.body_from_camera"
            )
        if not (graph and graph.loop_edges and settings.max_vertices):
            return None
        if graph.vertices > settings.max_vertices:
            notes.append(f"the graph has {graph.vertices} vertices; raise graph.max_vertices to optimise it")
            return None
        try:
            return correct_trajectory(self._folder, settings)
        except VprError as error:
            notes.append(f"no corrected trajectory: {error}")
            return None


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.items())


def _describe(summary: dict[str, Any], folder: Path) -> str:
    lines = {
        "Frames": "{frames} ({keyframes} keyframes) at {timings[frames_per_second]:.0f} a second".format_map(
            summary
        ),
        "Loops": "{loops} ({metric_loops} with a metric pose)".format_map(summary),
        "Gates": _counts(summary["gates"]),
        "Skipped": _counts(summary["skipped"]),
    }
    rows = [
        *lines.items(),
        *(("Note", note) for note in summary["notes"]),
        ("Report", folder / "report.html"),
    ]
    return "\n".join(f"{label:9}{text}" for label, text in rows if text)
