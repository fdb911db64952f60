import math

import numpy as np
import pytest

import vpr
from tests.loops.support import drive, found, loops
from tests.scenes import walk

LAPS = walk(1, 30) + walk(2, 40) + walk(1, 30)


def round_the_block(i, gap=0.0):
    """A lap of 140 m whose end misses its start by `gap` metres."""
    angle = 2 * math.pi * i / 70
    return np.array([22.3 * math.sin(angle) + gap * i / 70, 22.3 * (1 - math.cos(angle)), 0.0])


def fix(position, sigma=2.0):
    return vpr.GpsFix(
        position[1] / 111_000, (179.9999 + position[0] / 111_000 + 180) % 360 - 180, sigma=sigma
    )


def test_a_twin_street_is_ruled_out_by_gps():
    results = drive(LAPS, gps=lambda i: fix([5 * i, 0]))
    assert loops(results) == {} and results[80].reason == "gps: the fixes are 351 m apart, over 33"


def test_a_twin_street_is_ruled_out_by_odometry():
    results = drive(LAPS, pose=lambda i: [2.0 * i, 0, 0])
    assert loops(results) == {} and results[80].reason == "odometry: the poses are 140 m apart, over 45"


@pytest.mark.parametrize("stairs", [1, 8])
def test_a_twin_floor_is_ruled_out_by_height(stairs):
    def pose(i):
        return [0.4 * (i % 70), 0, 3 * np.clip((i - 60) / stairs, 0, 1)]

    results = drive(LAPS, pose=pose)
    assert loops(results) == {} and results[80].gate == "height"


def test_geotags_choose_between_twins():
    street = walk(1, 30)
    images = street + walk(2, 30) + street + walk(3, 40) + street
    closed = loops(drive(images, gps=lambda i: fix([5 * (i if i < 130 else i - 70), 0])))
    assert len(closed) > 25 and all(abs(query - 70 - match) <= 2 for query, match in closed.items())


@pytest.mark.parametrize(
    "gps",
    [
        lambda i: fix(round_the_block(i)),
        lambda i: fix(round_the_block(i) + 900 * (i % 7 == 3)),
        lambda i: fix(round_the_block(i) + 300 * (68 < i < 95)),
        lambda i: fix(round_the_block(i) + 300 * (5 < i < 25)),
        lambda i: fix(round_the_block(i, gap=150), sigma=60),
        lambda i: (math.nan, math.nan) if i % 2 else fix(round_the_block(i)),
    ],
    ids=["good", "outliers", "bad stretch now", "bad stretch then", "vague", "dropouts"],
)
def test_bad_fixes_do_not_hide_a_loop(gps):
    assert found(drive(LAPS, gps=gps), 70, 30) > 0.85


@pytest.mark.parametrize(
    "pose",
    [
        round_the_block,
        lambda i: round_the_block(i, gap=60),
        lambda i: round_the_block(i) + np.array([0, 0, 0.1 * i]),
        lambda i: round_the_block(i)[[0, 2, 1]] + np.array([0, 0, 0.1 * i]),
        lambda i: round_the_block(i) + 500 * (i > 50),
        lambda i: round_the_block(i) + 500 if i < 50 else round_the_block(i) - round_the_block(50),
        lambda i: np.zeros(3),
    ],
    ids=["exact", "heavy drift", "drift in height", "z forward", "a jump", "a restart", "stuck"],
)
def test_bad_odometry_does_not_hide_a_loop(pose):
    assert found(drive(LAPS, pose=pose), 70, 30) > 0.8


def test_geotags_can_be_left_out():
    overrides = {"loops.use_gps": False, "loops.use_odometry": False}
    results = drive(LAPS, overrides, pose=lambda i: [2.0 * i, 0, i], gps=lambda i: fix([5 * i, 0]))
    assert loops(results) == loops(drive(LAPS))
