import numpy as np

from tests.database.support import add_numbered, assert_whole, ids, open_database
from vpr.database.place import Place
from vpr.encoding.description import Description


def test_a_long_drive_is_thinned_evenly_and_keeps_its_start():
    with open_database(capacity=100) as database:
        for number in range(3000):
            add_numbered(database, number)
        kept = ids(database)
        assert (len(kept), kept[0], kept[-1], database.evicted) == (100, 0, 2999, 2900)
        assert np.diff(kept).max() <= 2 * 3000 / 100
        assert [place.id for place in database.newest("drive")] == kept[::-1]
        assert_whole(database)


def test_a_crawl_is_thinned_before_a_dash():
    with open_database(capacity=60) as database:
        for number, progress in enumerate(np.cumsum([1.0] * 50 + [0.01] * 300)):
            add_numbered(database, number, progress=progress)
        assert ids(database)[:50] == list(range(50))


def test_laps_that_close_loops_leave_the_first_lap_alone():
    with open_database(capacity=110) as database:
        for number in range(2000):
            add_numbered(database, number, duplicate_of=number % 100 if number >= 100 else None)
        assert ids(database)[:100] == list(range(100))


def test_frames_that_miss_their_loop_take_only_their_share():
    with open_database(capacity=100) as database:
        for number in range(200):
            add_numbered(database, number, "first")
        for number in range(200):
            add_numbered(database, number, "second", duplicate_of=0 if number % 5 else None)
        assert np.diff(ids(database, "first")).max() <= 4


def test_a_map_larger_than_the_capacity_does_not_shrink(tmp_path):
    with open_database(tmp_path / "map") as database:
        for number in range(50):
            add_numbered(database, number)
    with open_database(tmp_path / "map", capacity=5) as database:
        for number in range(50, 60):
            add_numbered(database, number)
        assert len(database) == 50
        assert_whole(database)


def test_the_file_stays_bounded(tmp_path):
    sizes = []
    with open_database(tmp_path / "map", capacity=200) as database:
        for number in range(3000):
            add_numbered(database, number)
            if number % 50 == 49:
                database.flush()
                sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
    assert max(sizes) <= 1.2 * max(sizes[:20])
    assert (tmp_path / "map").stat().st_size < 200 * 14_000


def test_by_default_only_an_unsaved_map_rolls(tmp_path):
    description = Description(np.ones((1, 32)))
    with (
        open_database(compress_above=30_000) as unsaved,
        open_database(tmp_path / "map", compress_above=30_000) as saved,
    ):
        for number in range(20_003):
            for database in (unsaved, saved):
                database.add(Place(number, "drive"), description)
        assert (len(unsaved), unsaved.evicted, len(saved), saved.evicted) == (20_000, 3, 20_003, 0)
