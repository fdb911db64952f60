import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vpr
import vpr.loops.sensor
from tests.loops.support import drive, found, loops
from tests.scenes import mural, noisy, walk
from vpr.features.image import rotate

STREET, DETOUR = walk(1, 30), walk(2, 40)
LAPS = STREET + DETOUR + STREET


def test_a_revisit_closes_loops_and_every_frame_has_a_reason():
    results = drive(LAPS)
    assert found(results, 70, 30) > 0.9
    assert [results[i].gate for i in (0, 60, 80)] == ["recent", "agreement", "loop"]
    assert results[80].reason.startswith("loop: the score is 1.00, over 0.50, by appearance")
    for result in results:
        scores = [candidate.score for candidate in result.candidates]
        assert scores == sorted(scores, reverse=True) and all(0.5 < score < 1 for score in scores)
        assert result.loop is (result.candidates[0] if scores else None)
        assert result.reason.startswith(result.gate) and "nan" not in result.reason


def test_the_callers_ids_and_stamps_come_back():
    last = drive(LAPS, id=lambda i: f"key{i}", stamp=lambda i: 1.7e9 + i / 3)[-1]
    assert (last.id, last.loop.match_id, last.loop.match_stamp) == ("key99", "key29", 1.7e9 + 29 / 3)


def test_a_poster_of_a_known_place_is_no_loop():
    images = [image.copy() for image in walk(3, 8, stride=20)]
    for i, image in enumerate(images):
        image[70:170, 200 - 20 * i : 320 - 20 * i] = STREET[5][70:170, 100:220]
    assert loops(drive(STREET + DETOUR + images)) == {}


def test_a_sequence_ends_where_the_known_ground_does():
    assert max(loops(drive(LAPS + walk(3, 20)))) == 99


@settings(max_examples=6)
@given(st.lists(st.sampled_from([0, 1, 1, 2, 3]), min_size=20, max_size=25))
def test_the_speed_may_change_and_the_robot_may_stop(strides):
    long_street = walk(1, 80, stride=40)
    route = np.cumsum([0, 1, 1, 1, *strides]).tolist()
    closed = loops(drive(long_street + DETOUR + [long_street[i] for i in route]))
    moved = [120 + i for i in range(4, len(route)) if route[i] != route[i - 1]]
    assert set(closed) >= set(moved)
    assert all(abs(route[query - 120] - match) <= 2 for query, match in closed.items())


def test_a_jump_to_another_place_is_followed():
    closed = loops(drive(STREET + DETOUR + STREET[15:25] + STREET[:10]))
    assert [closed.get(query) for query in range(83, 90)] == list(range(3, 10))


def test_many_laps_do_not_crowd_each_other_out():
    lap = walk(1, 45)
    closed = loops(drive(lap * 7))
    assert sum(query >= 270 for query in closed) >= 43
    assert all(min((query - match) % 45, (match - query) % 45) <= 2 for query, match in closed.items())


@pytest.mark.parametrize("degrees", [45, -45, 25])
@pytest.mark.parametrize("rolled_lap", [0, 1])
def test_a_rolled_camera_is_recognised(degrees, rolled_lap):
    street = walk(1, 50)
    laps = [street, street]
    laps[rolled_lap] = [rotate(image, degrees, cv2.BORDER_REFLECT) for image in street]
    assert found(drive(laps[0] + DETOUR + laps[1]), 90, 50) > 0.4


def test_upright_frames_seldom_pay_for_other_views(monkeypatch):
    turned, warp = [], vpr.loops.sensor.describe_view
    monkeypatch.setattr(
        vpr.loops.sensor, "describe_view", lambda *given: turned.append(given) or warp(*given)
    )
    drive(walk(1, 200))
    assert 5 < len(turned) < 200 / 6
    turned.clear()
    drive(walk(1, 200), {"loops.max_roll": 0, "loops.zoom": False})
    assert not turned


@pytest.mark.parametrize("level", [0, 6, 128, 255])
def test_blank_frames_match_nothing(level):
    random = np.random.default_rng(0)
    vignette = level * (1 - 0.3 * np.hypot(*np.mgrid[-1:1:480j, -1:1:640j]) ** 2)
    blanks = [np.full((480, 640), level, np.uint8)] + [
        noisy(vignette, sigma, random) for sigma in (1, 3, 8, 20)
    ]
    results = drive(blanks + STREET + blanks)
    assert [result.gate for result in results[:5] + results[-5:]] == ["blank"] * 10
    assert sum(result.place is not None for result in results) == 30


def test_someone_passing_a_parked_robot_is_no_loop():
    random = np.random.default_rng(0)
    parked = [noisy(STREET[-1], 3, random) for _ in range(10)]
    assert (
        loops(drive(STREET + parked + walk(5, 3, stride=300) + parked + walk(6, 4, stride=300) + parked))
        == {}
    )


def test_the_robots_own_body_does_not_pass_for_standing_still():
    body = mural(9, 320, 50)
    results = drive([np.vstack([mural(seed, 320, 190), body]) for seed in range(20, 80)])
    assert all(result.place for result in results) and loops(results) == {}


@pytest.mark.parametrize(
    ("columns", "unit"), [({"stamp": lambda i: i / 100}, " s "), ({"pose": lambda i: [i / 100, 0, 0]}, " m ")]
)
def test_recent_by_the_clock_or_the_odometer(columns, unit):
    results = drive(LAPS, **columns)
    assert loops(results) == {} and unit in results[-1].reason


@pytest.mark.parametrize("stamp", [lambda i: 0.0, lambda i: float(i % 70), lambda i: 1000.0 - i])
def test_a_broken_clock_hides_nothing(stamp):
    assert found(drive(LAPS, stamp=stamp), 70, 30) > 0.85


def test_a_reset_keeps_the_map():
    with vpr.LoopDetector.from_preset() as detector:
        for image in LAPS[:80]:
            detector.process(image)
        detector.reset()
        assert len(detector.database) == 80
        scores = [detector.process(image).best.score for image in LAPS[80:83]]
        assert scores[0] < 0.95 < scores[2]  # The sequence starts again.
        assert detector.locate(DETOUR[7])[0].match_id == 37 and len(detector.database) == 83


def test_warming_up_changes_nothing():
    with vpr.LoopDetector.from_preset() as detector:
        detector.warm_up()
        assert [detector.process(image).reason for image in LAPS] == [result.reason for result in drive(LAPS)]


def test_an_image_buffer_and_a_pose_may_be_reused():
    image, pose = np.empty_like(LAPS[0]), np.eye(4)
    results = []
    with vpr.LoopDetector.from_preset() as detector:
        for i, view in enumerate(LAPS):
            image[:], pose[0, 3] = view, i % 70
            results.append(detector.process(image, pose=pose))
    assert found(results, 70, 30) > 0.9


@pytest.mark.parametrize(
    "argument",
    [
        {"stamp": float("nan")},
        {"stamp": "noon"},
        {"id": 1.5},
        {"pose": [1, 2]},
        {"pose": "here"},
        {"pose": np.zeros((4, 4))},
        {"pose": [0, 0, 0, 0, 0, 0, 0]},
        {"gps": (151.0, -27.0)},
        {"gps": {"latitude": 1}},
        {"depth": np.ones((240, 320), np.uint16)},
        {"depth": np.ones((9, 9))},
        {"camera": np.zeros((3, 3))},
    ],
    ids=lambda argument: next(iter(argument)),
)
def test_a_bad_argument_is_refused_and_changes_nothing(argument):
    with vpr.LoopDetector.from_preset() as detector:
        with pytest.raises(vpr.VprError):
            detector.process(STREET[0], **argument)
        assert len(detector.database) == 0 and detector.process(STREET[0]).id == 0


def test_the_odometer_does_not_leap_at_a_reset():
    with vpr.LoopDetector() as detector:
        results = []
        for i, image in enumerate(STREET[:6]):
            if i == 3:
                detector.reset()
            results.append(detector.process(image, pose=[i + 50 * (i >= 3), 0, 0]))
    assert [result.place.travelled for result in results] == [0, 1, 2, 2, 3, 4]
    assert [result.id for result in results if result.odometry_reset] == [3]


def test_two_cameras_in_one_stream_are_told_to_name_themselves():
    mixed = [image for pair in zip(STREET, DETOUR, strict=False) for image in pair]
    with vpr.LoopDetector() as detector, pytest.warns(UserWarning, match="sensor=") as caught:
        for image in mixed:
            detector.process(image)
        assert detector.notes == [str(warning.message) for warning in caught]
    with vpr.LoopDetector() as detector:
        for i, image in enumerate(mixed):
            detector.process(image, sensor="ab"[i % 2])
        assert detector.notes == []
