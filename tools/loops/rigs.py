"""Rigs made from real recordings."""

from pathlib import Path

import numpy as np
from loops.streams import FALSE, Stream, files, small

import vpr

_NEAR = 8  # Frames of Gardens Point that still show one place.


def front_and_rear(data: Path, *elsewhere: str) -> tuple[float, int]:
    """The share of the way back that closes, and the false loops.

    Out, the front camera sees one day of Gardens Point. Back, the rear one sees the other in reverse order.
    The camera that faces the other way shows unrelated places: one folder's out, and another's back.
    """
    out, back = (files(data / "gardens_point" / day) for day in ("day_right", "day_left"))
    count = len(out)
    behind, ahead = (files(data / folder)[:count] for folder in elsewhere)
    right = false = 0
    with vpr.LoopDetector() as detector:
        for step, pair in enumerate(zip(out + ahead, behind + back[::-1], strict=True)):
            for sensor, path in zip(("front", "rear"), pair, strict=True):
                if loop := detector.process(small(path), id=step, sensor=sensor).loop:
                    is_right = (sensor, loop.sensor) == ("rear", "front") and step >= count > loop.match_id
                    is_right &= abs(2 * count - 1 - step - int(loop.match_id)) <= _NEAR
                    right, false = right + is_right, false + (not is_right)
    return right / count, false


def overlapping(stream: Stream, positions: tuple[float, ...]) -> tuple[float, int]:
    """Recall, and frames with a false loop. Each camera sees two thirds, from 0 (left) to 1 (right)."""
    loops = set()
    with vpr.LoopDetector() as detector:
        for step, image in enumerate(stream.images()):
            third = image.shape[1] // 3
            for left in (round(position * third) for position in positions):
                if loop := detector.process(
                    image[:, left : left + 2 * third], id=step, sensor=str(left)
                ).loop:
                    loops.add((step, loop.match_id))
    queries, matches = np.array(sorted(loops), int).reshape(-1, 2).T
    return stream.judge(queries, matches)[0], len(set(queries[stream.truth[queries, matches] == FALSE]))
