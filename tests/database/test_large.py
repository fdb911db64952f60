"""Maps that are too large to be scored place by place."""

import threading

import numpy as np
import pytest

from tests.database.support import VectorSpace, add_numbered, assert_whole, open_database, unit_rows
from vpr.database.codec import Codec
from vpr.database.signs import Probe, SignColumns
from vpr.database.vectors import mutual_products, pack, unpack
from vpr.geometry import GpsFix

SPACE = VectorSpace(48)


def fill(database, numbers, tiles=1):
    for number in numbers:
        add_numbered(database, number, tiles=tiles, gps=GpsFix(0, number * 1e-5))
    database.settle()


def noisy(number, dimension=48, tile=0, noise=0.5):
    return unit_rows(number, dimension, tile + 1)[tile] + noise * unit_rows(10**6 + number, dimension)[0]


@pytest.mark.parametrize("tiles", [1, 2])
def test_sign_bits_find_a_faint_match_and_survive_reopening(tmp_path, tiles):
    space = VectorSpace(4100)
    queries = {number: noisy(number, 4100, tiles - 1, noise=10) for number in range(1, 1200, 30)}
    with open_database(tmp_path / "map", space) as database:
        fill(database, range(1200), tiles)
        for key in range(0, 1200, 10):
            database.remove(key)
        before = [database.search(query, 10) for query in queries.values()]
        assert [keys[0] for keys, _ in before] == list(queries)
    with open_database(tmp_path / "map", space) as database:
        np.testing.assert_equal([database.search(query, 10) for query in queries.values()], before)


@pytest.mark.parametrize(("name", "tiles"), [(None, 1), ("map", 1), ("map", 3)])
def test_compressed_search_is_exact_under_masks_and_deletion(tmp_path, name, tiles):
    count = 6000 // tiles
    rows = np.stack([unit_rows(number, 48, tiles) for number in range(count)])
    removed = {*range(0, count, 7), *range(100, 500)}
    with open_database(name and tmp_path / name, SPACE, compress_above=512) as database:
        fill(database, range(count), tiles)
        assert database.compressed >= count - 512
        for key in removed:
            database.remove(key)
        for number in range(0, count, count // 20 + 1):
            query, here = noisy(number, tile=tiles - 1), GpsFix(0, number * 1e-5)
            scores = (rows @ query).max(axis=1)
            ranked = [key for key in np.argsort(-scores).tolist() if key not in removed]
            for hidden, radius in [
                ((), None),
                (set(ranked[:600]), None),
                ((), 20),
                ((), 90),
                ({number}, 900),
            ]:
                among = radius and set(database.near(here, radius).tolist())
                expected = [key for key in ranked if key not in hidden and (not radius or key in among)][:5]
                keys, found = database.search(query, 5, hidden=hidden, among=among)
                assert found == pytest.approx(scores[expected], abs=0.01)
                assert found == pytest.approx(scores[keys], abs=0.01)


def test_a_compressed_map_reopens_as_it_was_and_stays_bounded(tmp_path):
    sizes, options = [], {"capacity": 1000, "compress_above": 256}
    with open_database(tmp_path / "map", SPACE, **options) as database:
        fill(database, range(1000))
    for start in range(1000, 5000, 1000):
        with open_database(tmp_path / "map", SPACE, **options) as database:
            assert database.compressed > 700
            fill(database, range(start, start + 1000))
            before = [database.search(noisy(number), 20) for number in range(10)]
            assert database.compressed < 1300
        with open_database(tmp_path / "map", SPACE, read_only=True) as database:
            np.testing.assert_equal([database.search(noisy(number), 20) for number in range(10)], before)
            assert_whole(database)
        sizes.append((tmp_path / "map").stat().st_size)
    assert sizes[-1] < 1.05 * sizes[0]


def test_the_stream_goes_on_while_the_index_is_built(monkeypatch):
    fit, release = Codec.fit, threading.Event()

    def slow_fit(*arguments):
        assert release.wait(60)
        return fit(*arguments)

    monkeypatch.setattr(Codec, "fit", slow_fit)
    with open_database(None, SPACE, compress_above=360) as database:
        for number in range(500):
            add_numbered(database, number)
            assert database.search(noisy(number), 1)[0] == [number]
        for key in (5, 450):
            database.remove(key)
        assert database.compressed == 0
        release.set()
        database.settle()
        assert database.compressed >= 360
        assert sorted(database.search(noisy(5), 600)[0]) == [n for n in range(500) if n not in (5, 450)]


def test_a_compressed_map_can_be_emptied_and_refilled(tmp_path):
    with open_database(tmp_path / "map", SPACE, compress_above=256) as database:
        fill(database, range(300))
        for key in range(300):
            database.remove(key)
        database.settle()
        assert len(database.search(noisy(0), 5)[0]) == 0
    with open_database(tmp_path / "map", SPACE, compress_above=256) as database:
        fill(database, range(300, 700))
        assert database.search(noisy(333), 1)[0] == [333]


@pytest.mark.parametrize(("count", "dimension"), [(70, 2048), (16_600, 2100), (300, 16_384)])
def test_columns_count_what_rows_would(count, dimension):
    random, query = np.random.default_rng(count), unit_rows(0, dimension)[0]
    rows = random.integers(-(2**63), 2**63, (count, -(-dimension // 64)))
    columns, probe = SignColumns(count, rows.shape[1]), Probe.of(query)
    assert 800 < len(probe.components) < 2400
    for changed in (0, count // 2):
        rows[changed] = probe.signs if changed else ~probe.signs
        columns.outdate(changed, changed + 1)
        differing = np.unpackbits((rows ^ probe.signs).view(np.uint8), axis=1, bitorder="little")
        assert np.array_equal(columns.disagreements(probe, rows), differing[:, probe.components].sum(axis=1))


def test_vectors_that_have_left_memory_are_read_back(monkeypatch):
    monkeypatch.setattr("vpr.database.index.UNSAVED_CAPACITY", 50)
    with open_database(None, VectorSpace(2048), capacity=300) as database:
        fill(database, range(400))
        for key in [place.key for place in database][::5]:
            assert database.search(noisy(key, 2048), 60)[0][0] == key
        assert_whole(database)


@pytest.mark.parametrize(("count", "dimension"), [(1, 5), (6, 64), (13, 2100)])
def test_mutual_products_are_those_of_the_stored_vectors(count, dimension):
    vectors = unit_rows(count, dimension, count)
    vectors[0] = -np.sign(vectors[-1])  # Every byte at its limit.
    stored = unpack(packed := pack(vectors)).astype(float)
    assert mutual_products(packed) == pytest.approx(stored @ stored.T, rel=1e-5, abs=1e-6)
