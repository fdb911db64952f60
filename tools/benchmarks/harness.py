"""What the benchmarks share: real frames, a clock and the peer's cost."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

SIZES = ((160, 120), (640, 480), (1920, 1080), (3840, 2160))


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    remark: str = ""  # The ratio to a peer, or the target.


def frames(folder: Path, size: tuple[int, int] = (640, 480), step: int = 1) -> list[np.ndarray]:
    """A folder's photographs in grey, at `size` = (width, height)."""
    images = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("*.jpg"))[::step])
    return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]


def photographs(data: Path, size: tuple[int, int], count: int) -> list[np.ndarray]:
    """Colour frames of a walk through the tower, enlarged if need be. No speed was tuned on these."""
    paths = sorted((data / "tower").glob("floor*/*.jpg"))
    chosen = islice(cycle(paths), count)
    return [cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_CUBIC) for path in chosen]


def milliseconds(
    work: Callable[[Any], object], items: Iterable[Any], clock: Callable[[], float] = time.perf_counter
) -> np.ndarray:
    """The time of `work` on each item."""
    times = []
    for item in items:
        start = clock()
        work(item)
        times.append(clock() - start)
    return 1000 * np.array(times)


def mean_milliseconds(
    work: Callable[[Any], object],
    items: Sequence[Any],
    rounds: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The mean over the items in the best round, so that compiling and other processes do not count."""
    return min(float(milliseconds(work, items, clock).mean()) for _ in range(rounds))


def one_orb(images: Sequence[np.ndarray]) -> float:
    """Milliseconds to extract 1,000 ORB features: a lower bound on what DBoW2 spends on a frame."""
    orb = cv2.ORB_create(1000)
    return mean_milliseconds(lambda image: orb.detectAndCompute(image, None), images, clock=time.thread_time)


def in_orbs(name: str, cost: float, orb: float) -> Row:
    return Row(name, cost, "ms", f"{cost / orb:.2f} ORB")


def command_cost(*arguments: object, **environment: str) -> tuple[float, float]:
    """The wall time of one `vpr` command, start-up included, and its peak memory in MB."""
    # A child's peak starts at its parent's size, so a small process stands in between.
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, "-m", "vpr", *map(str, arguments)]
    seconds, kibibytes = subprocess.check_output(command, env=os.environ | environment).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def command_seconds(*arguments: object, **environment: str) -> float:
    return command_cost(*arguments, **environment)[0]
