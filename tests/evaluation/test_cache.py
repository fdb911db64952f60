"""The descriptor cache: by content and encoder, bounded, and never in the way."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np

import vpr
from tests.evaluation.conftest import save, texture, textured_set
from vpr.evaluation.workers.cache import Cache, cache_path
from vpr.evaluation.workers.describer import describe_files


def test_files_are_described_in_order_and_alike_from_the_cache(encoder, tmp_path):
    images = [texture(seed) for seed in range(20)] + [np.zeros((120, 160), np.uint8)]
    paths = [save(tmp_path / f"{index}.png", image) for index, image in enumerate(images)]
    (tmp_path / "torn.png").write_bytes(b"torn")
    for _ in range(2):
        bad = [tmp_path / "torn.png", tmp_path / "absent.png"]
        torn, absent, *described = describe_files(encoder, bad + paths, vpr.load_settings())
        assert "torn.png" in str(torn) and "absent.png" in str(absent)
        for image, description in zip(images, described, strict=True):
            direct = encoder.describe(image)
            assert np.array_equal(description.vectors, direct.vectors) and description.blank == direct.blank
            assert np.array_equal(description.landmarks.grid, direct.landmarks.grid)


def test_the_key_is_the_content_and_the_encoder(score, tmp_path):
    dataset = textured_set(tmp_path / "set", 4)
    assert score(dataset).summary["cached"] == 0
    moved = dataset.rename(tmp_path / "moved")
    assert score(moved).summary["cached"] == 8
    save(min((moved / "queries").iterdir()), texture(99))
    assert score(moved).summary["cached"] == 7
    assert score(moved, "--preset", "densevlad").summary["cached"] == 0
    assert score(moved, "--set", "evaluation.cache_gigabytes=0").summary["cached"] == 0


def fill(limit, numbers):
    with closing(Cache(limit)) as cache:
        found = []
        for number in numbers:
            key = bytes([number])
            if cache.get([key]) == {key: key * 100_000}:
                found.append(number)
            cache.put({key: key * 100_000})
    return found


def test_the_size_is_bounded_and_the_oldest_goes_first():
    assert fill(2e6, range(40)) == []
    kept = fill(2e6, range(40))
    assert kept == list(range(len(kept))) and len(kept) >= 14  # A set too large still resumes in part.
    fill(2e6, [0, *range(100, 105)])
    assert fill(2e6, [0, *range(100, 105), 1]) == [0, *range(100, 105)]
    assert cache_path().stat().st_size < 2.1e6
    fill(5e5, [])
    assert cache_path().stat().st_size <= 5e5


def test_damage_costs_only_time(caplog):
    fill(1e7, [1, 2])
    content = bytearray(cache_path().read_bytes())
    content[content.index(b"\1" * 1000) + 500] = 7
    cache_path().write_bytes(content)
    assert fill(1e7, [1, 2, 1]) == [2, 1]
    cache_path().write_bytes(b"not a database" * 100)
    assert fill(1e7, [1, 1]) == [] and "without the cache" in caplog.text
    assert fill(1e7, [1, 1]) == [1]


def test_an_unusable_folder_is_no_obstacle(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert fill(1e7, [1, 1]) == []


WRITER = """
import sys
from vpr.evaluation.workers.cache import Cache
cache = Cache(1e9)
for n in range(3000):
    key = f"{sys.argv[1]} {n}".encode()
    cache.put({key: key * 2000})
    print(n, flush=True)
"""


def test_concurrent_writers_that_are_killed_lose_nothing_finished():
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, name], stdout=subprocess.PIPE) for name in "ab"
    }
    try:
        for writer in writers.values():
            assert [int(writer.stdout.readline()) for _ in range(30)] == list(range(30))
            writer.kill()
    finally:
        for writer in writers.values():
            writer.kill()
            writer.communicate()
    keys = [f"{name} {n}".encode() for name in writers for n in range(30)]
    with closing(Cache(1e9)) as cache:
        assert cache.get(keys) == {key: key * 2000 for key in keys}
    with closing(sqlite3.connect(cache_path())) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
