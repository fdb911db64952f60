import math
import os
import random
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.database.support import (
    VectorSpace,
    add_numbered,
    assert_whole,
    fill,
    open_database,
    python,
    unit_rows,
)
from vpr.database.place import Place
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.geometry import GpsFix, as_pose

KILLS = int(os.environ.get("VPR_KILLS", 5))


@pytest.fixture
def saved(tmp_path):
    return fill(tmp_path / "site.map", range(20))


@pytest.mark.parametrize("id", [np.uint64(2**64 - 1), -3, "007", "=caf\udce9'\0"])
def test_a_place_comes_back_exactly(tmp_path, id):
    pose, gps = as_pose([500000.123456789, 5e6, 1, 0.1, 0.2, 0.3, 0.9]), GpsFix(51.123456789, -0.1, 3.0, 1.5)
    with open_database(tmp_path / "map") as database:
        database.add(
            Place(id, "r\udce9", 1.7e9 + 1e-6, pose, gps, "\udce9.jpg", 2.5), Description(unit_rows(0))
        )
        database.add(Place(1, "r\udce9"), Description(unit_rows(1)))
        database.save_state("tracker", b"\0\1")
    assert [file.name for file in tmp_path.iterdir()] == ["map"]
    with open_database(tmp_path / "map", read_only=True) as database:
        full, bare = database
        assert (full.id, full.recording, full.name) == (id, "r\udce9", "\udce9.jpg")
        assert (full.stamp, full.travelled, repr(full.gps)) == (1.7e9 + 1e-6, 2.5, repr(gps))
        assert np.array_equal(full.pose, pose)
        assert (bare.stamp, bare.pose, bare.gps, database.landmarks(bare.key)) == (None,) * 4
        assert math.isnan(bare.travelled)
        assert (database.load_state("tracker"), database.load_state("other")) == (b"\0\1", None)


def test_recordings_are_fresh_unless_named(saved):
    with open_database(saved) as database:
        taken = database.begin_recording("recording-3")
        fresh = database.begin_recording(None)
        assert fresh not in ("drive", taken)
        assert database.last(fresh) is None
        assert database.last(database.begin_recording("drive")).id == 19


def test_a_bad_vector_is_refused_and_changes_nothing(saved):
    with open_database(saved) as database:
        for vectors in (np.full((1, 32), np.nan), unit_rows(0, 31), unit_rows(0, rows=2)):
            with pytest.raises(VprError, match="vector"):
                database.add(Place(0, "drive"), Description(vectors))
        assert len(database) == 20
        assert_whole(database)


def test_a_second_writer_is_refused_under_any_name(saved):
    saved.with_name("link").symlink_to(saved)
    saved.with_name("hard link").hardlink_to(saved)
    with open_database(saved) as database:
        for path in (saved, saved.with_name("link"), saved.with_name("hard link")):
            with pytest.raises(VprError, match="already has a writer"):
                open_database(path)
        other = python("import sys; open_database(sys.argv[1])", saved, stderr=subprocess.STDOUT)
        assert "already has a writer" in other.communicate()[0]
        add_numbered(database, 20)
    with open_database(saved) as database:
        assert len(database) == 21


def alter(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: alter(path, "PRAGMA user_version = 3"), "format 3.*upgrade"),
        (lambda path: alter(path, "PRAGMA application_id = 0"), "not a vpr map"),
        (lambda path: path.write_text("my notes\n" * 100), "not a vpr map"),
        (lambda path: path.write_text("x"), "not a vpr map"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    ],
)
def test_other_files_are_refused_untouched(saved, spoil, message, read_only):
    spoil(saved)
    before = saved.read_bytes()
    with pytest.raises(VprError, match=message):
        open_database(saved, read_only=read_only)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_read_only_changes_nothing(saved):
    before = saved.read_bytes()
    with open_database(saved, read_only=True) as database:
        database.save_state(database.begin_recording(None), b"state")
        with pytest.raises(VprError, match="read-only"):
            add_numbered(database, 20)
    assert saved.read_bytes() == before
    with pytest.raises(VprError, match="there is no map"):
        open_database(saved.with_name("missing"), read_only=True)
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_map_opens_where_nothing_can_be_written(saved, journal):
    alter(saved, f"PRAGMA journal_mode = {journal}")
    saved.chmod(0o444)
    saved.parent.chmod(0o555)
    script = """
import sys
assert_whole(open_database(sys.argv[1], read_only=True))
open_database(sys.argv[1])"""
    # Root ignores permissions unless it gives up that right.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    output = python(script, saved, prefix=prefix, stderr=subprocess.STDOUT).communicate()[0]
    saved.parent.chmod(0o755)
    assert "line 5" in output and "VprError" in output and "read-only" in output.splitlines()[-1], output


def test_a_reader_outlives_what_the_writer_evicts(saved):
    with open_database(saved, read_only=True) as reader:
        with open_database(saved) as writer:
            writer.remove(3)
        keys, _ = reader.search(unit_rows(3)[0], 20)
        assert sorted(reader.get(key).id for key in keys) == [n for n in range(20) if n != 3]
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("name", [None, "map"])
def test_threads_share_a_database(tmp_path, name):
    def work(number):
        add_numbered(database, number)
        return len(database.search(unit_rows(number)[0], 1)[0])

    with open_database(name and tmp_path / name, capacity=50) as database, ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(1000))) == 1000
        assert_whole(database)


def test_a_map_that_is_never_closed_is_saved_at_exit(saved):
    assert python("import sys; add_numbered(open_database(sys.argv[1]), 20)", saved).wait() == 0
    assert list(saved.parent.iterdir()) == [saved]
    with open_database(saved) as database:
        assert len(database) == 21


WRITER = """
import sys, time
print(flush=True)
with open_database(sys.argv[1], VectorSpace(8192), capacity=int(sys.argv[2])) as database:
    last = database.last("drive")
    for number in range(last.id + 1 if last else 0, 10**6):
        add_numbered(database, number)
        print(number, time.time(), flush=True)
        time.sleep(0.005)
"""


def test_a_kill_loses_at_most_the_last_second(tmp_path):
    """Set VPR_KILLS for more. Every other map is small enough to be evicting."""
    chance = random.Random(0)
    for kill in range(KILLS):
        path, capacity = tmp_path / f"{kill // 10}-{kill % 2}.map", (10**6, 40)[kill % 2]
        writer = python(WRITER, path, str(capacity))
        writer.stdout.readline()
        time.sleep(chance.uniform(0, 0.02) if kill % 5 == 0 else chance.uniform(0.5, 2))
        killed = time.time()
        writer.kill()
        lines = [line.split() for line in writer.communicate()[0].split("\n")[:-1]]
        due = max((int(number) for number, added in lines if float(added) < killed - 1), default=-1)
        if not path.exists():
            assert due == -1
            continue
        with open_database(path, VectorSpace(8192), read_only=kill % 3 == 0) as database:
            ids = [place.id for place in database]
            newest = max(ids, default=-1)
            assert newest >= due
            assert len(ids) == min(newest + 1, capacity)
            assert_whole(database)


def test_a_full_disk_gives_one_error_and_an_intact_map(saved):
    script = """
import resource, sys, time
from vpr.errors import VprError
resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, resource.RLIM_INFINITY))
try:
    with open_database(sys.argv[1]) as database:
        for number in range(20, 5000):
            add_numbered(database, number)
            time.sleep(0.002)
except VprError as error:
    print(error, isinstance(error.__context__, VprError))"""
    output = python(script, saved, stderr=subprocess.STDOUT).communicate()[0]
    assert output.count("\n") == 1 and "disk is full" in output and output.endswith("False\n"), output
    with open_database(saved) as database:
        assert [place.id for place in database] == list(range(len(database)))
        assert len(database) > 20
        assert_whole(database)


def test_saving_goes_on_when_there_is_room_again(saved):
    script = """
import resource, sys
from vpr.errors import VprError
with open_database(sys.argv[1]) as database:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    for number in range(20, 60):
        add_numbered(database, number)
    try:
        database.flush()
    except VprError:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        add_numbered(database, 60)"""
    assert python(script, saved).wait() == 0
    with open_database(saved) as database:
        assert [place.id for place in database] == list(range(61))
        assert_whole(database)
