"""Reading bags of real 640x480 colour frames."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
from benchmarks.harness import Row

from vpr.demo.recording import record_bag
from vpr.frame import Frame
from vpr.geometry import as_pose
from vpr.sources.opening import open_source


def measure(data: Path, quick: bool) -> Iterator[Row]:
    paths = sorted((data / "gardens_point").glob("day_*/*.jpg"))[:: 4 if quick else 1]
    images = [cv2.resize(cv2.imread(str(path)), (640, 480), interpolation=cv2.INTER_AREA) for path in paths]
    count = 100 if quick else 400
    for storage in ("ros1", "sqlite3", "mcap"):
        for kind in ("raw", "JPEG"):
            with tempfile.TemporaryDirectory() as folder:
                bag, name = Path(folder, "drive.bag"), f"{storage} bag, {kind} 640x480 with odometry"
                frames = (
                    Frame(images[index % len(images)], 1000 + index / 10, pose=as_pose([index, 0, 0]))
                    for index in range(count)
                )
                record_bag(frames, bag, storage, compressed=kind == "JPEG")
                start = time.process_time()
                with open_source(bag) as source:
                    read = sum(1 for _ in source)
                yield Row(
                    f"read {name}", 1000 * (time.process_time() - start) / read, "ms", "CPU time a frame"
                )
