"""Relative poses: their cost, their error, and what they say of true and false pairs."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import Row, frames, in_orbs, one_orb

from vpr import Camera, Frame, LoopDetector
from vpr.config import Settings
from vpr.database.place import Place
from vpr.geometry import as_pose, camera_matrix, invert, rotation_angle
from vpr.matching.constraint import Finding
from vpr.matching.matrices import motion
from vpr.sources.opening import open_source
from vpr.sources.poses import read_poses


def measure(data: Path, quick: bool) -> Iterator[Row]:
    yield from _cost(data / "streams/flat", 40 if quick else None)
    yield from _accuracy(data / "euroc_v1_01_sparse", 10 if quick else 1)
    yield from _findings(data, 10 if quick else 1)


def _drifted(poses: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each step errs by 2 cm and 1.1 degrees per root metre or radian."""
    random, odometry = np.random.default_rng(0), [poses[0]]
    for step in np.linalg.inv(poses[:-1]) @ poses[1:]:
        moved = math.hypot(*step[:3, 3]) + rotation_angle(step)
        odometry.append(odometry[-1] @ step @ motion(random.normal(0, 0.02 * math.sqrt(moved), 6)))
    return odometry


def _detector() -> LoopDetector:
    return LoopDetector.from_preset("fast", {"loops.keyframe_shift": 0})


def _places(detector: LoopDetector, mapped: Iterable[Frame]) -> list[Place | None]:
    return [detector.process_frame(frame).place for frame in mapped]


def _cost(folder: Path, count: int | None) -> Iterator[Row]:
    images = frames(folder / "images")[:count]
    depths = [cv2.imread(str(path), -1) / np.float32(1000) for path in sorted(folder.glob("depth/*"))[:count]]
    odometry = _drifted(2 * [as_pose(row[1:]) for row in np.loadtxt(folder / "poses.tum")[:count]])
    camera = Camera(camera_matrix(*np.loadtxt(folder / "intrinsics.txt")), body_from_camera=np.eye(4))
    random = np.random.default_rng(0)
    again = [(image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8) for image in images]
    for name, ranges in (("RGB-D", depths), ("one camera", [None] * len(images))):
        both = zip(images + again, odometry, 2 * ranges, strict=True)
        laps = [Frame(image, pose=pose, depth=depth, camera=camera) for image, pose, depth in both]
        costs = []
        for _ in range(3):
            with _detector() as detector:
                _places(detector, laps[: len(images)])
                start = time.process_time()
                loops = [detector.process_frame(frame).loop for frame in laps[len(images) :]]
                costs.append(1000 * (time.process_time() - start) / len(images))
        metric = sum(bool(loop and loop.constraint and loop.constraint.has_scale) for loop in loops)
        yield in_orbs(f"`process`, second pass through the flat, {name}", min(costs), one_orb(images))
        yield Row("  metric loops", metric, "frames", f"of {len(images)}")


def _accuracy(folder: Path, step: int) -> Iterator[Row]:
    with open_source(folder, Settings().source) as source:
        flight = list(source)
    trajectory, mount = read_poses(folder / "groundtruth.txt"), flight[0].camera.body_from_camera
    bodies = [trajectory.at(frame.stamp) for frame in flight]
    chosen = [(i, j) for i, a in enumerate(flight) for j, b in enumerate(flight) if a.stamp - b.stamp > 10]
    left = [replace(frame, right=None, pose=None) for frame in flight]
    for name, mapped, queries in (
        ("stereo", flight, flight),
        (
            "left camera and odometry",
            [replace(f, pose=p) for f, p in zip(left, _drifted(bodies), strict=True)],
            left,
        ),
        ("left camera alone", left, left),
    ):
        errors, is_metric = [], mapped is not left
        with _detector() as detector:
            places = _places(detector, mapped)
            for i, j in chosen[::step]:
                found = places[j] and detector.poses.measure(queries[i], places[j]).constraint
                if found and found.has_scale == is_metric:
                    real, shift = invert(bodies[j] @ mount) @ bodies[i] @ mount, found.pose[:3, 3]
                    offset = (
                        100 * math.dist(shift, real[:3, 3]) if is_metric else _degrees(shift, real[:3, 3])
                    )
                    errors.append((math.degrees(rotation_angle(invert(real) @ found.pose)), offset))
        yield Row(f"EuRoC, {name}: poses given", len(errors), "pairs", f"of {len(chosen[::step])}")
        kinds = ("rotation", "degrees"), ("position", "cm") if is_metric else ("direction", "degrees")
        for (what, unit), values in zip(kinds, np.transpose(errors), strict=True):
            yield Row(f"  {what} error, median", np.nanmedian(values), unit, f"worst {np.nanmax(values):.2f}")


def _degrees(direction: np.ndarray, real: np.ndarray) -> float:
    return math.degrees(math.acos(direction @ real / math.hypot(*real))) if direction.any() else math.nan


def _findings(data: Path, step: int) -> Iterator[Row]:
    """Without odometry, and with a guessed focal length. Each query meets the place most like it."""
    walks = {
        name: frames(data / "gardens_point" / name, (640, 360))
        for name in ("day_right", "day_left", "night_right")
    }
    floors = [frames(folder, (640, 360)) for folder in sorted(data.glob("tower/floor*"))[:2]]
    camera = Camera(camera_matrix(512, 512, 320, 180))
    for name, mapped, queries, is_true in (
        ("Gardens Point by day", walks["day_right"], walks["day_left"], True),
        ("Gardens Point at night", walks["day_right"], walks["night_right"], True),
        ("Two floors of the tower", *floors, False),
    ):
        counts: Counter[Finding] = Counter()
        with _detector() as detector:
            _places(detector, (Frame(image, camera=camera) for image in mapped))
            for number, image in list(enumerate(queries))[::step]:
                place = detector.locate(image, 1)[0].place
                if not is_true or abs(place.id - number) <= 2:
                    counts[detector.poses.measure(Frame(image, camera=camera), place).finding] += 1
        remark = ", ".join(f"{counts[finding]} {finding.value}" for finding in Finding)
        yield Row(name, counts.total(), "pairs", remark)
