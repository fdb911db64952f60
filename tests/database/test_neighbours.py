"""A map among other files and processes."""

import multiprocessing
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.database.support import VectorSpace, add_numbered, assert_whole, fill, ids, open_database, python
from vpr.config.database import DatabaseSettings
from vpr.database.merging import new_map
from vpr.errors import VprError


def copy_as_crashed(path, target):
    """The files of an open map, as its writer's death would leave them."""
    for suffix in ("", "-wal", "-shm"):
        shutil.copy(f"{path}{suffix}", f"{target}{suffix}")


def commit(database, numbers):
    """Into the log alone, as the saving thread does."""
    for number in numbers:
        add_numbered(database, number)
    database._store._commit()


@pytest.fixture
def crashed(tmp_path):
    """Places 0 to 19 are in the file, and 20 to 29 in its log. Each backup lacks some of the 20."""
    live = fill(tmp_path / "live", range(5))
    shutil.copy(live, tmp_path / "closed backup")
    with open_database(live) as database:
        commit(database, range(5, 10))
        database.flush()
        shutil.copy(live, tmp_path / "open backup")
        commit(database, range(10, 20))
        database.flush()
        commit(database, range(20, 30))
        copy_as_crashed(live, tmp_path / "site.map")
    return tmp_path / "site.map"


@pytest.mark.parametrize("suffix", ["-new", "-lock", ".lock", ".tmp", "-wal", "-shm", "-journal"])
@pytest.mark.parametrize("exists", [False, True])
def test_a_file_named_after_a_map_is_never_lost(tmp_path, suffix, exists):
    path, neighbour = tmp_path / "site.map", tmp_path / f"site.map{suffix}"
    if exists:
        fill(path, range(3))
    before = fill(neighbour, range(5)).read_bytes()
    for read_only in (False, True) if exists else (False,):
        if suffix in ("-wal", "-shm", "-journal"):
            with pytest.raises(VprError, match="rename one"):
                open_database(path, read_only=read_only)
        else:
            open_database(path, read_only=read_only).close()
    assert neighbour.read_bytes() == before
    assert set(tmp_path.iterdir()) <= {path, neighbour}


def test_what_is_no_plain_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(VprError, match="a map is one file"):
        open_database(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_file_that_appears_during_a_merge_is_kept(tmp_path):
    target = tmp_path / "merged.map"
    with pytest.raises(VprError, match="exists already"), new_map(target, DatabaseSettings(), VectorSpace()):
        target.write_text("mine")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_log_of_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        copy_as_crashed(tmp_path / "live", tmp_path / "notes.db")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(VprError, match="not a vpr map"):
        open_database(tmp_path / "notes.db")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("read_only", [False, True])
def test_a_crashed_map_takes_in_its_own_log(crashed, read_only):
    with open_database(crashed, read_only=read_only) as database:
        assert ids(database) == list(range(30))
        assert_whole(database)
    assert list(crashed.parent.glob("site*")) == [crashed]


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(("backup", "count"), [("closed backup", 5), ("open backup", 10), ("other", 7)])
def test_a_restored_backup_is_the_backup(crashed, backup, count, read_only):
    fill(crashed.with_name("other"), range(7))
    moved = shutil.move(crashed, crashed.with_name("moved"))
    shutil.copy(crashed.with_name(backup), crashed)
    with open_database(crashed, read_only=read_only) as database:
        assert ids(database) == list(range(count))
        assert_whole(database)
    crashed.with_name("site.map-wal.orphan-1").rename(f"{moved}-wal")
    with open_database(moved) as database:
        assert len(database) == 30


def test_a_merged_map_ignores_the_log_of_a_deleted_one(crashed):
    crashed.unlink()
    with new_map(crashed, DatabaseSettings(), VectorSpace()) as merged:
        add_numbered(merged, 99)
    with open_database(crashed) as database:
        assert ids(database) == [99]


def test_a_writer_may_copy_its_own_folder(tmp_path):
    path = tmp_path / "maps" / "site.map"
    visit = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM meta').connection.close()"
    )
    with open_database(path) as database:
        commit(database, range(10))
        database.flush()
        shutil.copytree(path.parent, tmp_path / "backup")
        assert python(visit, path).wait() == 0
        second = python("import sys; open_database(sys.argv[1])", path, stderr=subprocess.STDOUT)
        assert "already has a writer" in second.communicate()[0]
        commit(database, range(10, 60))
        copy_as_crashed(path, tmp_path / "crashed")
    for copy, count in ((path, 60), (tmp_path / "crashed", 60), (tmp_path / "backup" / "site.map", 10)):
        with open_database(copy) as database:
            assert ids(database) == list(range(count))


def test_a_reader_keeps_its_locks_when_a_writer_of_its_process_closes(tmp_path):
    path = fill(tmp_path / "site.map", range(5))
    with open_database(path) as writer:
        reader = open_database(path, read_only=True)
        add_numbered(writer, 5)
    with reader:
        assert python("import sys; fill(sys.argv[1], range(6, 40))", path).wait() == 0
        assert path.with_name("site.map-wal").exists()
        assert_whole(reader)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_writer_notices_that_its_file_is_gone(tmp_path, suffix):
    with open_database(tmp_path / "site.map") as database:
        (tmp_path / f"site.map{suffix}").unlink()
        for action in (database.flush, lambda: add_numbered(database, 0)):
            with pytest.raises(VprError, match="moved, replaced or deleted"):
                action()


def in_child(work):
    """What `work` returns or raises in a forked process."""

    def report():
        try:
            theirs.send(work())
        except VprError as error:
            theirs.send(str(error))

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=report)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    return ours.recv()


def test_a_forked_child_reads_a_saved_map_but_is_told_that_it_cannot_add(tmp_path):
    with open_database(fill(tmp_path / "site.map", range(5))) as database:
        add_numbered(database, 5)
        assert "forked" in in_child(lambda: add_numbered(database, 6))
        assert "forked" in in_child(database.flush)
        assert in_child(lambda: (assert_whole(database), database.close(), len(database))[-1]) == 6
        with pytest.raises(VprError, match="already has a writer"):
            open_database(database.path)
        add_numbered(database, 6)
    with open_database(database.path) as database:
        assert ids(database) == list(range(7))


def test_a_forked_child_has_its_own_copy_of_an_unsaved_map():
    def replace_all():
        for number in range(1000, 1600):
            add_numbered(database, number)
            database.remove(number - 1000)
        assert_whole(database)
        return ids(database)

    with open_database() as database:
        for number in range(600):  # More than SQLite holds in memory.
            add_numbered(database, number)
        assert in_child(replace_all) == list(range(1000, 1600))
        assert_whole(database)
