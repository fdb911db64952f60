"""What the socket adds to a frame: the C++ client with `vpr serve`, against the same calls in Python."""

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
from vpr.jobs.realtime import prepare_for_real_time

_VPR = [sys.executable, "-m", "vpr", "serve"]
_ROUNDS = 5
_TURN = 10  # Frames. The two take turns, since a machine's speed drifts by more than the socket's share.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        headers = subprocess.check_output([*_VPR, "--cpp"], text=True).strip()
        flags = ["-O2", "-I", headers, "-I/usr/include/opencv4", "-lopencv_core", "-lopencv_imgcodecs"]
        source = Path(__file__).with_name("serve_client.cpp")
        subprocess.run(["c++", source, *flags, "-o", f"{home}/client"], check=True)
        for size in ((640, 480), (1920, 1080)):
            files = [f"{home}/{index}.bmp" for index in range(100 if quick else 300)]
            for file, image in zip(files, photographs(data, size, len(files)), strict=True):
                cv2.imwrite(file, image)
            direct, served = 1000 * np.transpose([_round(home, files) for _ in range(_ROUNDS)], (1, 2, 0))
            for clock, before, added in zip(("CPU", "wall"), direct, served - direct, strict=True):
                name = f"added to a {size[0]}x{size[1]} colour frame, {clock} time"
                yield Row(name, added.mean(), "ms", f"to {before.mean():.2f}; worst round {added.max():.2f}")


def _round(home: str, files: list[str]) -> np.ndarray:
    """The CPU and wall seconds of a frame: called directly, and in the client and the server together."""
    direct, served, socket = np.zeros(2), np.zeros(2), f"{home}/socket"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*_VPR, "--socket", socket], **pipes) as server, vpr.LoopDetector() as detector:
        try:
            prepare_for_real_time(detector)
            server.stdout.readline()
            served[0] -= _cpu_seconds(server.pid)
            with subprocess.Popen([f"{home}/client", socket], **pipes) as client:
                for start in range(0, len(files), _TURN):
                    turn = files[start : start + _TURN]
                    direct += sum(_cost(detector, cv2.imread(file)) for file in turn)
                    print(*turn, sep="\n", file=client.stdin, flush=True)
                    served += np.loadtxt([client.stdout.readline() for _ in turn]).sum(axis=0)
                served[0] += _cpu_seconds(server.pid)
        finally:
            server.terminate()
    return np.array([direct, served]) / len(files)


def _cost(detector: vpr.LoopDetector, image: np.ndarray) -> np.ndarray:
    start = time.process_time(), time.perf_counter()
    detector.process(image)
    return np.subtract((time.process_time(), time.perf_counter()), start)


def _cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / 100
