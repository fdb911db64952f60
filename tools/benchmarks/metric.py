"""Relative poses: their cost, and their error on every pair of EuRoC frames over 10 s apart."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmarks.harness import Row, mean_milliseconds

from vpr.config import Settings
from vpr.demo.drive import Drive
from vpr.geometry import invert, rotation_angle
from vpr.matching.estimator import MetricEstimator
from vpr.sources.opening import open_source
from vpr.sources.poses import read_poses


def measure(data: Path, quick: bool) -> Iterator[Row]:
    settings, folder = Settings(), data / "euroc_v1_01_sparse"
    estimator = MetricEstimator(settings.metric)
    drive = Drive(size=(640, 480), laps=0.5)
    pairs = [(drive[index + 1], estimator.pack(drive[index])) for index in range(0, len(drive) - 1, 5)]
    cost = mean_milliseconds(lambda pair: estimator.pack(pair[0]), pairs)
    yield Row("Store a place, rendered 640x480", cost, "ms")
    cost = mean_milliseconds(lambda pair: estimator.estimate(*pair), pairs)
    yield Row("Estimate a pose, rendered 640x480 RGB-D", cost, "ms")

    with open_source(folder, settings.source) as source:
        frames = list(source)
    trajectory = read_poses(folder / "groundtruth.txt")
    truth = [trajectory.at(frame.stamp) @ frame.camera.body_from_camera for frame in frames]
    packed = [estimator.pack(frame) for frame in frames]
    yield Row("Stored for a place, EuRoC 752x480", np.mean([len(one) for one in packed]) / 1024, "KiB")
    chosen = [(i, j) for i, a in enumerate(frames) for j, b in enumerate(frames) if a.stamp - b.stamp > 10]
    chosen = chosen[:: 10 if quick else 1]
    for name, queries in (
        ("stereo", frames),
        ("left camera alone", [replace(f, right=None) for f in frames]),
    ):
        turns, offsets = [], []
        for i, j in chosen:
            if found := estimator.estimate(queries[i], packed[j]):
                real, shift = invert(truth[j]) @ truth[i], found.pose[:3, 3]
                turns.append(math.degrees(rotation_angle(invert(real) @ found.pose)))
                if found.has_scale:
                    offsets.append(100 * math.dist(shift, real[:3, 3]))
                elif shift.any():
                    offsets.append(math.degrees(math.acos(shift @ real[:3, 3] / math.hypot(*real[:3, 3]))))
        yield Row(f"EuRoC, {name}: poses given", len(turns), "pairs", f"of {len(chosen)}")
        yield Row("  rotation error, median", np.median(turns), "degrees", f"worst {max(turns):.2f}")
        what, unit = ("position", "cm") if name == "stereo" else ("direction", "degrees")
        yield Row(f"  {what} error, median", np.median(offsets), unit, f"worst {max(offsets):.2f}")
