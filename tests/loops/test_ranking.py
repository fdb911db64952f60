"""Single photographs, turned or from another distance, against real places."""

import cv2
import pytest

from vpr import LoopDetector, Settings
from vpr.jobs.pairs import find_pairs


@pytest.fixture(scope="module")
def traverses(data):
    folders = (data / "gardens_point" / name for name in ("day_right", "day_left"))
    return [[cv2.imread(str(path), 0) for path in sorted(folder.iterdir())[5::10]] for folder in folders]


def warped(image, degrees=0, zoom=1):
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def found(places, queries, overrides=None):
    with LoopDetector.from_preset(overrides={"loops.keyframe_shift": 0, **(overrides or {})}) as detector:
        for image in places:
            detector.process(image)
        return sum(detector.locate(image, 1)[0].match_id == n for n, image in enumerate(queries))


@pytest.mark.parametrize(
    "turn",
    [
        lambda image: cv2.rotate(image, cv2.ROTATE_180),
        lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE),
        lambda image: warped(image, 140),
    ],
    ids=["upside down", "portrait", "askew"],
)
def test_a_turned_photo_is_located(traverses, turn):
    places, queries = traverses[0], [*map(turn, traverses[1])]
    assert found(places, queries) >= 18
    assert found(places, queries, {"loops.max_roll": 0}) <= 8


def test_a_lens_twice_or_half_as_long_is_located_more_often_with_zoom(traverses):
    """Not always: along a route, the long lens also shows the next place."""
    (places, queries), upright = traverses, {"loops.max_roll": 0}
    long_places, long_queries = ([warped(image, zoom=2) for image in each] for each in traverses)
    both_ways = (places, long_queries), (long_places, queries)
    assert sum(found(*pair, upright) for pair in both_ways) >= 32
    assert sum(found(*pair, upright | {"loops.zoom": False}) for pair in both_ways) <= 28


def test_pairs_join_strips_flown_in_opposite_directions(traverses, tmp_path):
    for number, (there, back) in enumerate(zip(*(each[:8] for each in traverses), strict=True)):
        cv2.imwrite(str(tmp_path / f"{number}-there.png"), there)
        cv2.imwrite(str(tmp_path / f"{number}-near.png"), warped(there, 3, 1.05))
        cv2.imwrite(str(tmp_path / f"{number}-back.png"), cv2.rotate(back, cv2.ROTATE_180))
    pairs = {frozenset(pair) for pair in find_pairs(tmp_path, 2, Settings()).pairs}
    assert all({f"{number}-there.png", f"{number}-back.png"} in pairs for number in range(8))
