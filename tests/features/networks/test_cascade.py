import cv2

from tests.scenes import walk
from vpr import LoopDetector


def drive(images, cascade):
    with LoopDetector.from_preset(overrides={"loops.cascade": cascade}) as detector:
        results = [detector.process(image) for image in images]
    return {result.id: result.loop.match_id for result in results if result.loop}, detector.cascade


def test_the_network_rests_on_new_ground_and_on_clear_loops(transformers):
    loops, cascade = drive(walk(1, 30) + walk(2, 40) + walk(1, 30), cascade=True)
    assert len(loops) > 25 and all(query - match == 70 for query, match in loops.items())
    assert cascade.asked <= 6 and cascade.passes <= 4 * cascade.asked


def test_the_second_opinion_closes_more_loops_at_night(transformers, data):
    day, night = (sorted((data / "gardens_point" / name).iterdir()) for name in ("day_left", "night_right"))
    images = [cv2.imread(str(path)) for path in day[:100] + night[:40]]
    (alone, _), (helped, _) = drive(images, cascade=False), drive(images, cascade=True)
    assert len(helped) > len(alone)
    assert all(abs(query - 100 - match) <= 8 for query, match in helped.items())


def test_a_map_built_from_photos_keeps_pictures_for_the_network(transformers, cli, tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), walk(1, 1)[0])
    cli("map", "build", tmp_path, "--map", tmp_path / "site.map", "--set", "loops.cascade=true")
    with LoopDetector(map_path=tmp_path / "site.map", read_only=True) as detector:
        assert detector.database.attachment(0, "picture").startswith(b"\xff\xd8")
