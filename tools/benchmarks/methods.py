"""What tiles and SDE add to the encoding time. tools/compare_methods.py times the other methods."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, frames, mean_milliseconds

from vpr import Encoder

TARGETS = {"tiles": 30, "sde": 10}


def measure(data: Path, quick: bool) -> Iterator[Row]:
    for preset, step in (("fast", 5), ("multivlad", 10), ("densevlad", 40)):
        images = frames(data / "gardens_point/day_left", step=step)
        encoders = {
            option: Encoder.from_preset(preset, {"encoder": {name: name == option for name in TARGETS}})
            for option in ("plain", *TARGETS)
        }
        costs = dict.fromkeys(encoders, float("inf"))
        for _ in range(3 if quick else 10):  # In turns, so that a change of clock speed touches all alike.
            for option, encoder in encoders.items():
                costs[option] = min(costs[option], mean_milliseconds(encoder.describe, images, rounds=1))
        yield Row(f"{preset} without tiles or SDE, 640x480", costs["plain"], "ms")
        for option, target in TARGETS.items():
            added = 100 * (costs[option] / costs["plain"] - 1)
            yield Row(f"{preset} with {option}", costs[option], "ms", f"{added:+.0f}% (at most {target}%)")
