"""The pose graph, on simulated drives: what it costs a frame, and how soon a loop's correction is out."""

import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from benchmarks.harness import Row, photographs

from tests.graph.support import DESCRIPTION, INFORMATION, Site, circuit, drifted, measured
from vpr import LoopDetector, load_settings
from vpr.database.place import Place
from vpr.loops.localiser import Localiser
from vpr.loops.result import Candidate
from vpr.matching.constraint import Constraint

UNCLOSED = 1000  # Keyframes of drift before the loop that is timed.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    yield from _frame_costs()
    for laps in (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            yield from _correction(data, Path(folder, "map"), 5000 if quick else 50_000, laps)


def _frame_costs() -> Iterator[Row]:
    truth, rng = circuit(1000, 2000), np.random.default_rng(0)
    with Site() as site:
        site.graph.warm_up()
        localiser, spent = Localiser(site.graph, site.database, load_settings()), []
        for index, odometry in enumerate(drifted(truth)):
            site.places.append(place := site.database.add(Place(index, "drive", pose=odometry), DESCRIPTION))
            edge = Constraint(
                measured(truth[index - 1000], truth[index], rng), True, 50, INFORMATION, *[np.eye(4)] * 2
            )
            loop = Candidate(site.places[index - 1000], 1, 1, 1, edge) if index >= 1000 else None
            start = time.thread_time()
            localiser.advance(place, False, False)
            localiser.update(place, loop)
            middle = time.thread_time()
            localiser.carry(odometry, False)
            spent.append((middle - start, time.thread_time() - middle))
    keyframes, others = 1000 * np.transpose(spent)
    yield Row("A frame with odometry", np.median(others), "ms")
    yield Row("A keyframe", np.median(keyframes[:1000]), "ms")
    yield Row("A keyframe with a metric loop", np.median(keyframes[1000:]), "ms")


def _correction(data: Path, path: Path, count: int, laps: int) -> Iterator[Row]:
    lap, truth, rng = count // laps, circuit(count // laps, count), np.random.default_rng(0)

    def match(index: int) -> int | None:
        return (
            index % lap + lap * int(rng.integers(index // lap)) if lap <= index < count - UNCLOSED else None
        )

    with Site(path) as site:
        site.drive(truth, drifted(truth, 0.01, 0.1), match)
    start = time.perf_counter()
    with Site(path) as site, LoopDetector.from_preset() as detector:
        yield Row(f"{count:,} keyframes in {laps} laps: open the map", time.perf_counter() - start, "s")
        site.truth, images = list(truth), cycle(photographs(data, (640, 480), 200))
        detector.warm_up()

        def frame_milliseconds() -> float:
            time.sleep(0.02)
            start = time.perf_counter()
            detector.process(next(images))
            return 1000 * (time.perf_counter() - start)

        def error() -> float:
            ends = (site.graph.placement(key).pose for key in (lap - 1, count - 1))
            return np.abs(np.linalg.solve(*ends) - np.linalg.solve(truth[lap - 1], truth[-1]))[:3, 3].max()

        idle, busy, before = [frame_milliseconds() for _ in range(100)][-40:], [], error()
        start = time.perf_counter()
        site.loop(count - 1, lap - 1)
        while error() > 0.1:
            busy.append(frame_milliseconds())
        yield Row(
            "  from a new loop to its correction", time.perf_counter() - start, "s", f"of {before:.0f} m"
        )
        busy += [frame_milliseconds() for _ in range(40 - len(busy))]
        yield Row("  the slowest frame meanwhile", max(busy), "ms", f"{max(idle):.1f} before")
        yield Row("  the median frame meanwhile", np.median(busy), "ms", f"{np.median(idle):.1f} before")
        start = time.perf_counter()
        site.graph.settle()
        yield Row("  settle and save", time.perf_counter() - start, "s")
