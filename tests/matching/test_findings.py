"""What geometry says for and against a match."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.matching.room import frame, metres_and_degrees, paint, pose
from tests.matching.support import Site, measure
from vpr import Frame
from vpr.geometry import camera_matrix
from vpr.matching.constraint import Finding

MOVED = pose((0.6, -0.1, 0.05), (3, -9, 4))
SENSORS = pytest.mark.parametrize("sensor", ["depth", None])


def covered(seen, left, top, width, height, seed=50):
    image = seen.image.copy()
    image[top : top + height, left : left + width] = paint(seed)[:height, :width]
    return replace(seen, image=image)


@SENSORS
def test_one_van_in_two_places_is_contradicted(sensor):
    query, place = frame(MOVED, sensor=sensor, seed=10), frame(pose(), sensor=None)
    assert measure(query, place) == (Finding.UNKNOWN, None)
    assert measure(covered(query, 150, 120, 170, 140), covered(place, 165, 110, 170, 140)) == (
        Finding.CONTRADICTED,
        None,
    )


@SENSORS
@pytest.mark.parametrize(
    ("query", "place"),
    [
        ((150, 120, 190, 160), (175, 110, 190, 160)),
        ((0, 230, 480, 130), (0, 230, 480, 130)),
        ((60, 0, 190, 360), (0, 0, 0, 0)),
    ],
    ids=["van", "bonnet", "passer-by"],
)
def test_the_scene_around_it_gives_the_pose(sensor, query, place):
    finding, constraint = measure(
        covered(frame(MOVED, sensor=sensor), *query), covered(frame(pose(), sensor=None), *place)
    )
    assert finding is Finding.CONFIRMED and metres_and_degrees(constraint, MOVED)[1] < 0.6


@SENSORS
def test_a_bonnet_alone_says_nothing(sensor):
    query, place = (covered(frame(pose(), sensor=sensor, seed=seed), 0, 230, 480, 130) for seed in (0, 10))
    assert measure(query, place) == (Finding.UNKNOWN, None)


def test_the_same_things_in_another_arrangement_are_contradicted():
    place = frame(pose(), sensor=None)
    tiles = place.image.reshape(4, 90, 4, 120).swapaxes(1, 2).reshape(16, 90, 120)
    image = (
        np.random.default_rng(0).permutation(tiles).reshape(4, 4, 90, 120).swapaxes(1, 2).reshape(360, 480)
    )
    assert measure(replace(place, image=image), place) == (Finding.CONTRADICTED, None)


def test_real_revisits_are_not_contradicted_by_day_or_night(data):
    def walk(name):
        paths = sorted((data / "gardens_point" / name).glob("*.jpg"))[::4]
        images = (
            cv2.resize(cv2.imread(str(path), 0), (640, 360), interpolation=cv2.INTER_AREA) for path in paths
        )
        return [Frame(image, camera=camera_matrix(512, 512, 320, 180)) for image in images]

    site = Site()
    places = list(map(site.add, walk("day_right")))
    day, night = (
        [site.poses.measure(*pair).finding for pair in zip(walk(name), places, strict=True)]
        for name in ("day_left", "night_right")
    )
    assert Finding.CONTRADICTED not in day + night
    assert day.count(Finding.CONFIRMED) >= 30 and night.count(Finding.CONFIRMED) >= 6
