"""What the socket adds to a frame: the C++ example with `vpr serve`, against the same calls in Python."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import Row, photographs

import vpr

_VPR = [sys.executable, "-m", "vpr", "serve"]


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        source = subprocess.check_output([*_VPR, "--cpp"], text=True).strip()
        for command in (["-S", source, "-B", home, "-DCMAKE_BUILD_TYPE=Release"], ["--build", home]):
            subprocess.run(["cmake", *command], check=True, stdout=subprocess.DEVNULL)
        for size in ((640, 480), (1920, 1080)):
            files = [f"{home}/{index}.bmp" for index in range(100 if quick else 300)]  # Nothing to decode.
            for file, image in zip(files, photographs(data, size, len(files)), strict=True):
                cv2.imwrite(file, image)
            rounds = [(_direct(files), _served(home, files)) for _ in range(5)]
            direct, served = 1000 * np.min(rounds, axis=0) / len(files)
            for clock, before, after in zip(("CPU", "wall"), direct, served, strict=True):
                name = f"added to a {size[0]}x{size[1]} colour frame, {clock} time"
                yield Row(name, after - before, "ms", f"to {before:.2f} ms")


def _direct(files: list[str]) -> tuple[float, float]:
    with vpr.LoopDetector() as detector:
        detector.warm_up()
        start = time.process_time(), time.perf_counter()
        for file in files:
            detector.process(cv2.imread(file))
        return time.process_time() - start[0], time.perf_counter() - start[1]


def _served(home: str, files: list[str]) -> np.ndarray:
    """Both processes' time, less that of starting the example."""
    with subprocess.Popen([*_VPR, "--socket", f"{home}/.vpr.sock"], stdout=subprocess.PIPE) as server:

        def clocks() -> np.ndarray:
            ticks = sum(map(int, Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]))
            return np.array(
                [ticks / 100 + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()]
            )

        def run(images: list[str]) -> np.ndarray:
            start = clocks()
            subprocess.check_output([f"{home}/vpr_example", *images], env={"HOME": home})
            return clocks() - start

        try:
            server.stdout.readline()
            return run(files) - run([])
        finally:
            server.terminate()
            server.communicate()
