"""A source through the detector into a results folder: what `run`, `demo` and `calibrate` share."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from vpr.config import Settings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.jobs.correction import Trajectories
from vpr.jobs.first_usable import once_usable
from vpr.jobs.interruption import Interruption
from vpr.jobs.job import DEFAULTS, job
from vpr.loops.detector import LoopDetector, Views
from vpr.loops.result import Result
from vpr.loops.sensor import Prepared
from vpr.report.output import check_output, prepare_output, write_config, write_json
from vpr.report.run_files import RUN_FILES, RunFiles
from vpr.report.run_page import write_run_page
from vpr.report.samples import RunSamples
from vpr.sources.opening import open_source
from vpr.sources.source import Source

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int, str], None]]]


class Replayed(NamedTuple):
    folder: Path
    summary: dict[str, Any]
    signal: int  # That ended it, or 0.


@job
def replay(
    path: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    config: list[Path] | None = None,
    poses: Path | None = None,
    map_path: Path | None = None,
    localise: bool = False,
    recording: str | None = None,
    truth: np.ndarray | None = None,
    progress: Progress = lambda label, total: nullcontext(lambda done, status: None),
) -> Replayed:
    """Write the results. After an error or a signal they cover the frames so far."""
    if not path.exists():
        raise VprError(f"{path} does not exist; give a bag, a folder of images, a video or a data set")
    inputs = [path, poses, map_path, settings.source.geotags, *(config or ())]
    check_output(out, RUN_FILES, inputs)
    cv2.setNumThreads(1)  # The work is already spread over the cores, a frame each.
    interruption, started = Interruption(), time.perf_counter()
    with (
        LoopDetector(settings, map_path, read_only=localise, recording=recording) as detector,
        open_source(path, settings.source, poses, detector.encoder.preferred_side) as source,
        threadpool_limits(1),
        closing(_Detection(detector, source, progress)) as detection,
    ):
        results = detection.once_usable()
        folder = prepare_output(out, "run", RUN_FILES, inputs)
        write_config(folder, detector.settings)
        with interruption.deferred():
            run = _Run(detection, folder, started)
            try:
                run.consume(results, interruption)
            except VprError as error:
                run.finish(f"stopped early: {error}", truth)
                raise VprError(f"{error} (the results so far are in {folder})") from error
            summary = run.finish(
                "interrupted: the results are partial" if interruption.signal else None, truth
            )
    return Replayed(folder, summary, interruption.signal)


class _Detection:
    """`results` yields each frame with the detector's answer. `seconds` is the time of those answers."""

    def __init__(self, detector: LoopDetector, source: Source, progress: Progress) -> None:
        self.detector, self.source, self.seconds = detector, source, 0.0
        detector.localiser.joins_graph = True
        self.results = self._detect(progress)
        self.close = self.results.close

    def _prepare(self, frame: Frame) -> Prepared | Views | VprError:
        try:
            return self.detector.prepare(frame)
        except VprError as error:
            return error

    def _detect(self, progress: Progress) -> Generator[tuple[Frame, Result], None, None]:
        loops = 0
        with (
            closing(self.source.prepared(self._prepare)) as frames,
            progress("Finding loops", self.source.total) as update,
        ):
            for frame, prepared in frames:
                if isinstance(prepared, VprError):
                    self.source.skip(str(prepared))
                    continue
                before = time.perf_counter()
                result = self.detector.process_frame(frame, prepared)
                self.seconds += time.perf_counter() - before
                loops += result.loop is not None
                update(int(frame.id or 0) + 1, f"{loops} loops")
                yield frame, result

    def once_usable(self) -> Iterator[tuple[Frame, Result]]:
        """The results, once a frame is not blank."""

        def refusal(blank: list[tuple[Frame, Result]]) -> str:
            causes = counts_text(self.source.skipped + Counter(blank=len(blank))) or "it is empty"
            return f"{self.source.name} has no usable frame ({causes}); check the input"

        return once_usable(self.results, lambda pair: pair[1].vector is not None, refusal, _without_pixels)


def _without_pixels(pair: tuple[Frame, Result]) -> tuple[Frame, Result]:
    frame, result = pair
    return replace(frame, image=frame.image[:1, :1].copy(), depth=None, right=None), result


class _Run:
    def __init__(self, detection: _Detection, folder: Path, started: float) -> None:
        self._detection, self._folder, self._started = detection, folder, started
        self._detector, self._source = detection.detector, detection.source
        self._files = RunFiles(folder, self._detector.recording)
        self._trajectories = Trajectories(self._detector, folder)
        self._first_result = self._elapsed = 0.0
        self._samples = RunSamples(self._detector.database)

    def consume(self, results: Iterator[tuple[Frame, Result]], interruption: Interruption) -> None:
        with self._files as files:
            for frame, result in results:
                files.add(frame, result)
                self._trajectories.add(frame, result)
                self._samples.add(frame, result, bool(result.loop and files.is_own(result.loop.place)))
                self._elapsed = time.perf_counter() - self._started
                self._first_result = self._first_result or self._elapsed
                if interruption.signal:
                    break

    def finish(self, stopped: str | None, truth: np.ndarray | None) -> dict[str, Any]:
        self._detection.close()
        notes = [*filter(None, [stopped]), *self._source.notes, *self._detector.notes]
        if self._files.without_extrinsics:
            notes.append(
                f"{self._files.without_extrinsics} metric loops are not in the graph, because the camera's "
                "pose on the body is unknown; record /tf_static or set source.body_from_camera"
            )
        with self._trajectories as trajectories:
            graph, correction = trajectories.finish(notes)
        files, gates, database = self._files, self._samples.gates, self._detector.database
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
            "skipped": dict(self._source.skipped),
            "notes": notes,
            "graph": graph,
            "localisation": dict(self._trajectories.states) or None,
            "timings": {
                "first_result_seconds": self._first_result,
                "frames_per_second": (frames - 1) / streaming if streaming else 0.0,
                "detector_milliseconds": 1000 * self._detection.seconds / max(frames, 1),
                "total_seconds": time.perf_counter() - self._started,
            },
        }
        write_json(self._folder / "summary.json", summary)
        score = self._detector.encoder.score
        write_run_page(self._folder / "report.html", summary, self._samples, score, correction, truth)
        return summary


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.items())
