"""All of `process`: in large maps, and parked for ten minutes."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import Row, frames, in_orbs, milliseconds, one_orb, photographs

import vpr
from vpr.database.place import Place


def _fill(detector: vpr.LoopDetector, photos: list[np.ndarray], count: int) -> None:
    """Places made from random crops of real photographs."""
    random = np.random.default_rng(0)
    for photo in islice(cycle(photos), count):
        top, left = random.integers(0, 60, 2)
        prepared = detector.prepare(vpr.Frame(photo[top : top + 180, left : left + 240]))
        place = Place("earlier", detector.recording, progress=len(detector.database) - 1e5)
        detector.database.add(place, prepared.description, prepared.attachments)


def _in_a_large_map(data: Path, count: int) -> Iterator[Row]:
    """One map serves all the walks, each of which is removed from it afterwards."""
    first, day, night = (frames(data / "gardens_point" / n) for n in ("day_right", "day_left", "night_right"))
    indoors = photographs(data, (640, 480), 200) * 2
    with vpr.LoopDetector.from_preset(overrides={"database.capacity": 2 * count}) as owner:
        owner.warm_up()
        _fill(owner, frames(data / "msls_london/database", (320, 240)), count)
        owner.database.flush()
        for name, images in (("day", first + day), ("night", first + night), ("indoor, colour,", indoors)):
            detector, gates = owner.another(), []
            times = milliseconds(lambda image: gates.append(detector.process(image).gate), images)  # noqa: B023
            orb = one_orb(images[::4])
            title = f"process, {count:,} places, {gates.count('loop')} {name} loops in 400: mean"
            yield in_orbs(title, times.mean(), orb)
            yield in_orbs("  99th percentile", np.percentile(times, 99), orb)
            for key in owner.database.keys_of(detector.recording):
                owner.database.remove(key)


def _parked(data: Path, seconds: int) -> Row:
    approach = frames(data / "gardens_point/day_right")[:100]
    noise = np.random.default_rng(0).normal(0, 4, (1480, 640)).astype(np.float32)
    starts = np.random.default_rng(1).integers(0, 1000, 30 * seconds)
    with vpr.LoopDetector.from_preset() as detector:
        for i, image in enumerate(approach):
            detector.process(image, i - 100.0)
        noisy = (cv2.add(approach[-1], noise[start : start + 480], dtype=cv2.CV_8U) for start in starts)
        loops = sum(detector.process(image, i / 30).loop is not None for i, image in enumerate(noisy))
        return Row(
            f"parked for {seconds} s at 30 Hz with noise",
            len(detector.database) - 100,
            "places",
            f"{loops} loops",
        )


def measure(data: Path, quick: bool) -> Iterator[Row]:
    for count in (2000,) if quick else (10_000, 50_000):
        yield from _in_a_large_map(data, count)
    yield _parked(data, 20 if quick else 600)
