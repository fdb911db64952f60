"""`vpr run` on bags, and the demo, as whole commands on all cores."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
from benchmarks.harness import Row, command_seconds, mean_milliseconds

from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag
from vpr.frame import Frame

_EVERY_FRAME = "--set", "loops.keyframe_shift=0"  # Even the few that show no motion are keyframes.


def walk(data: Path, count: int) -> Iterator[Frame]:
    """Gardens Point's two day traverses, again and again, in colour at 640x480."""
    paths = [
        p for name in ("day_right", "day_left") for p in sorted((data / "gardens_point" / name).glob("*.jpg"))
    ]
    images = [cv2.resize(cv2.imread(str(path)), (640, 480), interpolation=cv2.INTER_AREA) for path in paths]
    return (Frame(images[index % len(images)], stamp=1e9 + index) for index in range(count))


def first_result_seconds(bag: Path, out: Path, **environment: str) -> float:
    """From starting the process to the first row of frames.csv."""
    table, start = out / "frames.csv", time.perf_counter()
    command = [sys.executable, "-m", "vpr", "run", str(bag), "--out", str(out)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment) as process:
        while process.poll() is None and not (table.exists() and table.read_bytes().count(b"\n") > 1):
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        process.terminate()
    return seconds


def measure(data: Path, quick: bool) -> Iterator[Row]:
    count, cores = 800 if quick else 2000, f"{os.cpu_count()} cores"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command_seconds("demo", "--laps", 1.1, "--out", folder / "demo")  # Compiles the kernels.
        yield Row("vpr demo", command_seconds("demo", "--out", folder / "demo"), "s", cores)
        for name, storage, compressed in (("JPEG, MCAP", "mcap", True), ("raw, ROS 1", "ros1", False)):
            bag, out = folder / f"{storage}.bag", folder / storage
            record_bag(walk(data, count), bag, storage, compressed)
            seconds = min(command_seconds("run", bag, "--out", out, *_EVERY_FRAME) for _ in range(2))
            summary = json.loads((out / "summary.json").read_bytes())
            remark = f"{cores}, {summary['keyframes']} keyframes, {summary['loops']} loops; target 200"
            yield Row(
                f"vpr run, {count} frames ({name}), start-up and report included",
                count / seconds,
                "frames/s",
                remark,
            )
            yield Row(
                "  between the first and last frame", summary["timings"]["frames_per_second"], "frames/s"
            )
            yield Row(
                "  first result", first_result_seconds(bag, folder / f"{storage}-first"), "s", "target 1.5"
            )
        cold = first_result_seconds(bag, folder / "cold", NUMBA_CACHE_DIR=str(folder / "empty"))
        yield Row("first result with nothing compiled", cold, "s", "target 6")
        cold = command_seconds("demo", "--out", folder / "demo", NUMBA_CACHE_DIR=str(folder / "also empty"))
        yield Row("vpr demo with nothing compiled", cold, "s", "target 120")
    yield Row("vpr --help", min(command_seconds("--help") for _ in range(5)), "s", "target 0.3")
    drive = Drive(size=(640, 480))
    yield Row("render a 640x480 frame with depth", mean_milliseconds(drive.__getitem__, range(50)), "ms")
