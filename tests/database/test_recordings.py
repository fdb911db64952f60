"""Maps under the detector, on Gardens Point, where frame i is the same place in each traverse."""

import shutil

import cv2
import numpy as np
import pytest

import vpr
from vpr.database.place import Place


@pytest.fixture(scope="module")
def traverses(data):
    def read(name):
        paths = sorted((data / "gardens_point" / name).glob("*.jpg"))
        flag = cv2.IMREAD_GRAYSCALE if name == "night_right" else cv2.IMREAD_REDUCED_GRAYSCALE_2
        return [cv2.imread(str(path), flag) for path in paths]

    return {name: read(name) for name in ("day_right", "day_left", "night_right")}


def loops(detector, images, start=0):
    results = (detector.process(image, float(n), id=n) for n, image in enumerate(images, start))
    return {result.id: result.loop.match_id for result in results if result.loop}


def false_among(found):
    return {query: match for query, match in found.items() if abs(query % 200 - match % 200) > 8}


@pytest.fixture(scope="module")
def day_map(traverses, tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "day.map"
    with vpr.LoopDetector.from_preset(map_path=path, recording="walk") as detector:
        loops(detector, traverses["day_right"])
    return path


def test_a_full_database_still_closes_the_start_of_the_loop(traverses):
    with vpr.LoopDetector.from_preset(overrides={"database.capacity": 100}) as detector:
        found = loops(detector, traverses["day_right"] + traverses["day_left"][:50])
        assert len(detector.database) == 100
    assert not false_among(found)
    assert sum(query >= 200 for query in found) >= 35


def test_a_resumed_run_ends_like_an_unbroken_one(traverses, day_map, tmp_path):
    def places(detector):
        return [(place.key, place.id, place.stamp) for place in detector.database]

    second = traverses["day_left"][:100]
    with vpr.LoopDetector.from_preset(recording="walk") as detector:
        unbroken = loops(detector, traverses["day_right"] + second)
        expected = places(detector)
    path, resumed = shutil.copy(day_map, tmp_path / "day.map"), {}
    for start in (0, 50):
        with vpr.LoopDetector.from_preset(map_path=path, recording="walk") as detector:
            resumed |= loops(detector, second[start : start + 50], 200 + start)
            kept = places(detector)
    assert kept == expected
    settled = [*range(215, 250), *range(265, 300)]
    assert [resumed.get(n) for n in settled] == [unbroken.get(n) for n in settled]
    assert sum(n in resumed for n in settled) > len(settled) / 2


def test_a_night_recording_localises_in_a_saved_day_map(traverses, day_map):
    before = day_map.read_bytes()
    with vpr.LoopDetector.from_preset(map_path=day_map, read_only=True) as detector:
        found = loops(detector, traverses["night_right"])
    assert not false_among(found)
    assert len(found) >= 100
    assert day_map.read_bytes() == before


def test_the_shortlist_keeps_a_night_frames_best_matches(traverses):
    """Among the day traverses, as taken and mirrored."""
    with vpr.LoopDetector.from_preset() as detector:
        encoder, database = detector.encoder, detector.database
        days = traverses["day_right"] + traverses["day_left"]
        views = (view for image in days for view in (image, cv2.flip(image, 1)))
        vectors = []
        for number, description in enumerate(map(encoder.describe, views)):
            database.add(Place(number, "day"), description)
            vectors.append(description.vector)
        queries = np.stack([encoder.encode(image) for image in traverses["night_right"][::2]])
        queries -= queries.mean(axis=0)
        exact = np.argsort(-queries @ np.transpose(vectors), axis=1)[:, :10]
        kept = [
            np.isin(best, database.search(query, 20)[0]) for query, best in zip(queries, exact, strict=True)
        ]
    assert np.mean(kept) >= 0.95
