"""Rigs and panoramas: what they close, and what a frame costs. The town is rendered."""

import time
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import Row, in_orbs, one_orb
from loops.rigs import front_and_rear, overlapping
from loops.streams import recordings

import vpr
from vpr.demo.return_trip import ReturnTrip, mount, pinhole
from vpr.geometry import invert

_ELSEWHERE = ("streams/college/images", "training_photos", "lip6_outdoor/images")
_OVERLAPPED = ("college", "hallways", "night", "tower 10 11 12 13")


def measure(data: Path, quick: bool) -> Iterator[Row]:
    for behind, ahead in permutations(_ELSEWHERE, 2):
        recall, false = front_and_rear(data, behind, ahead)
        remark = f"{false} false; the other camera sees {behind}, then {ahead}"
        yield Row("Gardens Point, front and rear: way back closed", 100 * recall, "%", remark)
    bodies = {
        "two 640x480 cameras": {"front": pinhole(0, (640, 480)), "rear": pinhole(180, (640, 480))},
        "2048x1024 panorama": {"": vpr.Camera.panorama(2048, 1024, mount())},
    }
    for name, cameras in bodies.items():
        yield from _return_trip(name, cameras, 45 if quick else 120)
    for stream in (one for one in recordings(data) if one.name in _OVERLAPPED and not quick):
        (alone, wrong), (recall, false) = (overlapping(stream, at) for at in ((0.5,), (0, 0.5, 1)))
        remark = f"recall {recall:.2f}; one camera: {wrong} false, recall {alone:.2f}"
        yield Row(f"{stream.name}, three overlapping cameras: false loops", false, "frames", remark)


def _return_trip(name: str, cameras: dict[str, vpr.Camera], metres: float) -> Iterator[Row]:
    trip, seconds, closed, errors = ReturnTrip(cameras, metres, rate=2), [], set(), []
    with vpr.LoopDetector() as detector:
        detector.warm_up()
        for frame in trip:
            start = time.thread_time()
            result = detector.process_frame(frame)
            seconds.append(time.thread_time() - start)
            if result.loop and result.loop.constraint and (edge := result.loop.constraint.body):
                query, match = (int(id) // len(cameras) for id in (result.id, result.loop.match_id))
                closed.add(query)
                errors.append(
                    np.linalg.norm((invert(trip.truth[match]) @ trip.truth[query] - edge.pose)[:3, 3])
                )
    half, orb = len(seconds) // 2, one_orb([cv2.resize(frame.image, (640, 480))] * 10)
    yield Row(f"Rendered, {name}: way back with an edge", 200 * len(closed) / len(trip.truth), "%")
    yield Row("  error of the edges, median", 100 * np.median(errors), "cm", f"worst {100 * max(errors):.0f}")
    yield in_orbs("  an image on the way out", 1000 * np.mean(seconds[:half]), orb)
    yield in_orbs("  an image on the way back", 1000 * np.mean(seconds[half:]), orb)
