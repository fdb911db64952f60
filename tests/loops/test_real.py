"""The promises of the default settings, on real photographs."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from loops.streams import rearranged, recordings, tower

import vpr
from tests.loops.support import drive, judged, loops
from tests.scenes import noisy, photographs

MANUAL = (Path(__file__).parents[2] / "docs/loops.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| ([^|]+) \| \d+ \| [^|]+ \| (\d+) \|", MANUAL, re.M)
CLAIMED = {name: int(recall) for name, recall in ROWS}


@pytest.fixture(scope="module")
def gardens(data):
    return {
        name: photographs(data / "gardens_point" / name) for name in ("day_left", "day_right", "night_right")
    }


@pytest.fixture(scope="module")
def streams(data):
    return {stream.name: stream for stream in recordings(data)}


@pytest.mark.parametrize("name", CLAIMED)
def test_the_manuals_recall_is_reached_with_no_false_loop(streams, name):
    recall, false = judged(streams[name])
    assert len(CLAIMED) == 11
    assert false == 0 and round(100 * recall) >= CLAIMED[name]


@pytest.mark.parametrize("name", ["college", "hallways", "night"])
def test_no_order_or_rate_of_the_frames_gives_a_false_loop(streams, name):
    assert [judged(stream)[1] for stream in (streams[name], *rearranged(streams[name]))] == [0] * 5


@pytest.mark.parametrize("with_heights", [True, False])
def test_tower_floors_are_not_confused(data, with_heights):
    floors = [photographs(folder) for folder in sorted((data / "tower").glob("floor*"))]
    poses = [[0.5 * i, 0, 3.0 * floor] for floor, images in enumerate(floors) for i in range(len(images))]
    columns = {"pose": poses.__getitem__} if with_heights else {}
    closed = loops(drive([image for images in floors for image in images], **columns))
    assert sum(poses[query][2] != poses[match][2] for query, match in closed.items()) <= (
        0 if with_heights else 10
    )


def test_the_worst_order_of_the_floors_keeps_to_the_manual(data):
    assert judged(tower(data, (11, 13, 10, 12)))[1] <= 20


def test_a_full_database_still_holds_the_start(gardens):
    results = drive(gardens["day_right"] + gardens["day_left"][:50], {"database.capacity": 100})
    assert sum(abs(query - 200 - match) <= 8 for query, match in loops(results).items()) >= 35


@pytest.mark.parametrize(("traverse", "frame", "gain"), [("day_right", 60, 1), ("night_right", 100, 0.15)])
def test_a_parked_robot_adds_and_reports_nothing(gardens, traverse, frame, gain):
    """Ten seconds of noise and fading light; `tools/benchmark.py detector` parks for ten minutes."""
    random = np.random.default_rng(0)
    view = gain * cv2.resize(gardens[traverse][frame], (640, 480)).astype(np.float32)
    with vpr.LoopDetector.from_preset() as detector:
        for i, image in enumerate(gardens[traverse][:frame]):
            detector.process(image, float(i))
        parked = [
            detector.process(noisy(view * (1 - i / 1000), 6, random), frame + i / 30) for i in range(300)
        ]
        assert loops(parked) == {} and len(detector.database) <= frame + 3
