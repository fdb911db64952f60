"""A damaged map answers as the sound one does, or says that it is damaged."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.database.support import VectorSpace, add_numbered, assert_whole, ids, open_database, unit_rows
from vpr.config.database import DatabaseSettings
from vpr.database.mapfile import reading
from vpr.database.merging import new_map
from vpr.database.place import Place
from vpr.database.salvage import LOST, SOUND, UNCHECKED, DamagedMap, verify
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.geometry import GpsFix

BLOCK = 4096
SPACE = VectorSpace(2000)


def answers(path, space=SPACE):
    with open_database(path, space, read_only=True) as database:
        return (
            [(repr(place), database.vectors(place.key).tobytes()) for place in database],
            [database.attachment(key, name) for key in range(12) for name in ("thumbnail", "landmarks", "x")],
            [part.tolist() for part in database.search(unit_rows(3, space.dimension)[0], 12)],
            database.near(GpsFix(0, 0), 1e7).tolist(),
            (database.recordings, database.load_state("tracker"), database.mean().tolist()),
        )


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "sound.map"
    with open_database(path, SPACE) as database:
        for number in range(12):
            fix = GpsFix(-0.0, number) if number % 2 else None
            add_numbered(database, number, f"lap {number // 6}", gps=fix, pose=np.eye(4))
        database.save_state("tracker", b"state")
    return path


def spoiled(path, target, at, data):
    content = bytearray(path.read_bytes())
    content[at : at + len(data)] = data
    target.write_bytes(content)
    return target


def injuries(path, flips):
    """Each block blanked, and filled with another's bytes; then single bits of what is not blank."""
    content, random = path.read_bytes(), np.random.default_rng(0)
    for at in range(0, len(content), BLOCK):
        other = random.integers(len(content) // BLOCK) * BLOCK
        yield from ((at, bytes(BLOCK)), (at, content[other : other + BLOCK]))
    values = np.frombuffer(content, np.uint8)
    # Most of the file is vectors and landmarks, whose pages are full. The structure is in the others.
    filled = np.count_nonzero(values.reshape(-1, BLOCK), axis=1).repeat(BLOCK)
    for at in random.choice(np.flatnonzero((values > 0) & (filled < BLOCK // 2)), flips):
        yield at, bytes([content[at] ^ 1 << random.integers(8)])


def test_no_damage_changes_an_answer(sound, tmp_path):
    right, noticed = answers(sound), 0
    assert verify(sound) == (12, True)
    for injury in injuries(sound, 400):
        damaged = spoiled(sound, tmp_path / "damaged.map", *injury)
        try:
            assert answers(damaged) == right, injury[0]
        except VprError:
            noticed += 1
            with pytest.raises(VprError):
                verify(damaged)
    assert noticed > 300


@pytest.mark.parametrize("table", ["meta", "recordings", "places", "vectors", "codes", "attachments"])
def test_rows_cannot_go_missing(tmp_path, table):
    with open_database(path := tmp_path / "site.map", compress_above=256) as database:
        for number in range(300):
            add_numbered(database, number)
        database.settle()
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        connection.execute(f"DELETE FROM {table} WHERE rowid < 5")
    with pytest.raises(VprError, match=r"damaged.*salvage"):
        answers(path, VectorSpace())


def test_odd_numbers_are_not_taken_for_damage(tmp_path):
    with open_database(tmp_path / "site.map") as database:
        for stamp in (-0.0, 3, np.nan, np.inf, 1e300, 2.0**60, np.float32(0.1)):
            place = Place(0, "r", stamp, gps=GpsFix(-0.0, 0, stamp if stamp < 9 else np.nan), progress=stamp)
            database.add(place, Description(unit_rows(0)), {"": b""})
    assert verify(tmp_path / "site.map") == (7, True)


def salvage(path, target):
    before = path.read_bytes()
    with reading(path, lenient=True) as reader, new_map(target, DatabaseSettings(), SPACE) as database:
        remains = DamagedMap(reader, path)
        list(remains.copy_to(database))
    assert path.read_bytes() == before
    with open_database(target, SPACE, read_only=True) as database:
        assert_whole(database)
        assert len(database) == remains.counts[SOUND] + remains.counts[UNCHECKED]
        return ids(database), remains.counts


def test_salvage_keeps_only_whole_places_and_accounts_for_the_rest(sound, tmp_path):
    kept = []
    for at in range(2 * BLOCK, sound.stat().st_size, BLOCK):
        damaged = spoiled(sound, tmp_path / "damaged.map", at, bytes(BLOCK))
        try:
            places, counts = salvage(damaged, tmp_path / f"{at}.map")
        except VprError as error:
            assert "no place" in str(error) and not (tmp_path / f"{at}.map").exists()
            places = []
        else:
            assert len(places) + counts[LOST] == 12
        kept.append(len(places))
    # Only the first pages of the places, the vectors and the attachments lead to them all.
    assert sum(count == 0 for count in kept) <= 6
    assert np.median(kept) >= 11


def test_salvage_reads_a_copy_that_was_cut_short(sound, tmp_path):
    cut = shutil.copy(sound, tmp_path / "cut.map")
    cut.write_bytes(sound.read_bytes()[: -4 * BLOCK])
    places, _ = salvage(cut, tmp_path / "saved.map")
    assert places == list(range(len(places))) and 8 <= len(places) < 12


def test_salvage_does_not_take_an_unreadable_table_for_an_empty_one(sound, tmp_path):
    at = sound.read_bytes().index(b"CREATE TABLE attachments ")
    with pytest.raises(VprError, match="no place"):
        salvage(spoiled(sound, tmp_path / "damaged.map", at + 7, b"X"), tmp_path / "saved.map")
