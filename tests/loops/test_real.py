"""The promises of the default settings, on real photographs."""

import cv2
import numpy as np
import pytest
import scipy.io

import vpr
from tests.loops.support import drive, loops
from tests.scenes import noisy, photographs


@pytest.fixture(scope="module")
def gardens(data):
    return {
        name: photographs(data / "gardens_point" / name) for name in ("day_left", "day_right", "night_right")
    }


@pytest.mark.parametrize(
    ("first", "second", "recall"),
    [("day_right", "day_left", 0.97), ("day_right", "night_right", 0.75), ("day_left", "night_right", 0.5)],
)
def test_gardens_point_has_no_false_loop(gardens, first, second, recall):
    closed = loops(drive(gardens[first][:150] + gardens[second]))
    assert all(query >= 150 and abs(query - 150 - match) <= 8 for query, match in closed.items())
    assert sum(query < 300 for query in closed) >= recall * 150


def test_lip6_has_no_false_loop_and_finds_the_rolled_lap(data):
    truth = scipy.io.loadmat(data / "lip6_outdoor/truth.mat")["truth"] > 0
    closed = loops(drive(photographs(data / "lip6_outdoor/images")))
    assert all(truth[max(q - 8, 0) : q + 9, max(m - 8, 0) : m + 9].any() for q, m in closed.items())
    assert truth.any(axis=1)[list(closed)].sum() >= 0.93 * truth.any(axis=1).sum()


@pytest.mark.parametrize("with_heights", [True, False])
def test_tower_floors_are_not_confused(data, with_heights):
    floors = [photographs(folder) for folder in sorted((data / "tower").glob("floor*"))]
    poses = [[0.5 * i, 0, 3.0 * floor] for floor, images in enumerate(floors) for i in range(len(images))]
    columns = {"pose": poses.__getitem__} if with_heights else {}
    closed = loops(drive([image for images in floors for image in images], **columns))
    assert sum(poses[query][2] != poses[match][2] for query, match in closed.items()) <= (
        0 if with_heights else 10
    )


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
