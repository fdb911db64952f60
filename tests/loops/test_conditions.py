"""Real frames under what a robot's camera goes through."""

import re
from functools import partial

import numpy as np
import pytest
from loops import conditions
from loops.streams import files, gardens, patrol, small, tower

import vpr
from tests.loops.support import drive, judged, loops


@pytest.fixture(scope="module")
def day(data):
    return gardens(data, "day", ("day_right", range(150)), ("day_left", range(200)))


@pytest.fixture(scope="module")
def photos(data):
    return [photo for photo in map(small, files(data / "training_photos")[:20]) if photo.shape[1] >= 320]


@pytest.mark.parametrize(("name", "share"), [("body", (20, 40)), ("porthole", (15, 35)), ("mud", (3, 40))])
def test_what_travels_with_the_camera_is_found_and_left_out(day, photos, name, share):
    condition = partial(conditions.body, photos=photos) if name == "body" else getattr(conditions, name)
    stream = day.under(name, condition)
    with vpr.LoopDetector() as detector:
        closed = loops(map(detector.process, stream.images()))
        (note,) = detector.notes[:1]
    recall, false = stream.judge(*np.array(list(closed.items())).T)
    assert recall >= (0.75 if name == "mud" else 0.9) and false == 0
    assert share[0] <= int(re.match(r"(\d+)% of the picture travels with the camera", note)[1]) <= share[1]


def test_a_clear_view_loses_nothing(day):
    with vpr.LoopDetector() as detector:
        for image in day.images()[:150]:
            detector.process(image)
        assert detector.notes == []


@pytest.mark.parametrize("leaves", [0, 0.1])
def test_a_vehicle_ahead_is_no_place(day, photos, leaves):
    vehicles = partial(conditions.vehicles, photos=photos, arrives=0.03 if leaves else 1, leaves=leaves)
    recall, false = judged(day.under("vehicles", vehicles))
    assert recall >= 0.85 and false == 0


def test_the_last_lap_closes_as_well_as_the_second(data):
    stream = patrol(data, 10)
    closed = np.array([bool(result.loop) for result in drive(stream.images())]).reshape(10, -1)
    assert closed[1:].mean(axis=1).min() >= 0.95


@pytest.mark.parametrize("read_only", [False, True])
def test_twin_floors_are_as_well_told_apart_across_recordings(data, tmp_path, read_only):
    first, second = (tower(data, (floor,)).images() for floor in (10, 11))
    within = sum(query >= len(first) > match for query, match in loops(drive(first + second)).items())
    with vpr.LoopDetector(map_path=tmp_path / "map", recording="first") as detector:
        for image in first:
            detector.process(image)
    with vpr.LoopDetector(map_path=tmp_path / "map", read_only=read_only) as detector:
        found = [result.loop for result in map(detector.process, second) if result.loop]
    assert sum(loop.place.recording == "first" for loop in found) <= within + 2


def test_odometry_that_vouches_lets_fainter_matches_close(data):
    stream = gardens(data, "night", ("day_left", range(150)), ("night_right", range(200)))

    def pose(i):  # A circle of 150 frames, with drift, and then away from it.
        turn = 2 * np.pi * i / 150
        return [40 * np.sin(turn) + 0.005 * i, 40 * np.cos(turn) + 2 * max(i - 300, 0), 0]

    (alone, _), (helped, false) = judged(stream), judged(stream, pose=pose)
    assert helped > alone + 0.15 and false == 0
