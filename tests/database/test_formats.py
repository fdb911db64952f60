"""Files of every format must open for good.

tools/make_format_fixtures.py made each town from rendered frames. vpr 0.1.0 also wrote format1/config.yaml
and format1/crashed.map, whose 283 places have `unit_rows`; most are compressed, and three are in the log.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

import vpr
from tests.database.support import add_numbered, fill, ids, open_database, unit_rows
from vpr.database import schema
from vpr.database.mapfile import reading, stored_encoder
from vpr.database.salvage import verify
from vpr.database.table import Table

FORMAT_1 = Path(__file__).with_name("format1")
REVISITED = 3


@pytest.fixture(params=range(1, schema.FORMAT_VERSION + 1))
def folder(request):
    return FORMAT_1.with_name(f"format{request.param}")


@pytest.fixture
def town(folder, tmp_path):
    return Path(shutil.copy(folder / "town.map", tmp_path))


@pytest.fixture
def crashed(tmp_path):
    shutil.copy(FORMAT_1 / "crashed.map-wal", tmp_path)
    return Path(shutil.copy(FORMAT_1 / "crashed.map", tmp_path))


def test_the_map_localises_and_resumes_with_its_own_model(folder, town):
    image = cv2.imread(str(folder / "revisit.png"))
    with vpr.LoopDetector.from_preset(map_path=town, recording="later") as detector:
        places = list(detector.database)
        assert [(place.recording, place.id) for place in places] == [("town", number) for number in range(6)]
        assert all(place.gps and place.pose.shape == (4, 4) for place in places)
        links = [(link.key, link.other, link.accepted) for link in detector.graph.links()]
        moved = np.linalg.norm(detector.graph.pose_of(places[-1]) - places[-1].pose)
        assert (links, 1 < moved < 20) == (([], False) if folder == FORMAT_1 else ([(5, 0, True)], True))
        best, second, *_ = detector.locate(image)
        assert best.match_id == REVISITED
        assert best.agreement > 2 * second.agreement
        detector.process(image[:, ::-1].copy(), 0.0)
        assert len(detector.database) == 7
    assert verify(town) == (7, True)


def test_the_model_still_gives_the_vectors_in_the_map(folder, town):
    overrides = {"encoder.model": str(folder / "model.npz"), "encoder.words": 16, "encoder.side": 160}
    with vpr.LoopDetector.from_preset(overrides=overrides, map_path=town, read_only=True) as detector:
        vector = detector.encoder.encode(cv2.imread(str(folder / "revisit.png")))
        assert detector.database.similarities(vector, [REVISITED])[0] > 0.99
        assert detector.encoder.fingerprint == stored_encoder(town).fingerprint
    assert town.read_bytes() == (folder / "town.map").read_bytes()


@pytest.mark.parametrize("read_only", [False, True])
def test_another_model_is_refused(folder, town, read_only):
    with pytest.raises(vpr.VprError, match="another model"):
        vpr.LoopDetector.from_preset("densevlad", map_path=town, read_only=read_only)
    assert town.read_bytes() == (folder / "town.map").read_bytes()


def contents(path):
    """Every row of the tables that format 1 has, as plain SQLite reads them."""
    with closing(sqlite3.connect(path)) as connection:
        tables = ("meta", "recordings", "places", "vectors", "codes", "attachments")
        return {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


@pytest.mark.parametrize("read_only", [False, True])
def test_a_crashed_and_compressed_map_of_format_1_opens_whole(crashed, read_only):
    with open_database(crashed, read_only=read_only) as database:
        assert ids(database) == list(range(283))
        assert database.compressed > 250 and database.load_state("tracker") == b"state"
        for key in range(0, 283, 6):
            assert database.search(unit_rows(key)[0], 1)[0] == [key]
            assert database.attachment(key, "thumbnail") == b"%d" % key
    assert verify(crashed) == (283, not read_only)


def test_an_upgrade_changes_no_row_and_removal_still_takes_every_part(crashed):
    before = contents(crashed)
    open_database(crashed).close()
    assert contents(crashed) == before
    with open_database(crashed) as database:
        for key in range(283):
            database.remove(key)
    assert [table for table, rows in contents(crashed).items() if rows] == ["meta", "recordings"]
    assert verify(crashed) == (0, True)


def test_an_upgrade_that_fails_half_way_changes_nothing(crashed, monkeypatch):
    before = contents(crashed)
    monkeypatch.setattr(schema, "TABLES", (*schema.TABLES, Table("bad", "not sql")))
    with pytest.raises(vpr.VprError):
        open_database(crashed)
    assert contents(crashed) == before and verify(crashed) == (283, False)


def test_a_map_is_not_upgraded_under_an_older_writer(crashed):
    with closing(sqlite3.connect(crashed)) as older:
        older.execute("SELECT * FROM meta").fetchall()
        with pytest.raises(vpr.VprError, match="locked by another program"):
            open_database(crashed)
    assert verify(crashed) == (283, False)


def test_a_backup_of_format_1_ignores_the_log_of_either_format(crashed, tmp_path):
    shutil.copy(FORMAT_1 / "town.map", crashed)
    assert verify(crashed) == (6, False)
    shutil.copy(FORMAT_1 / "crashed.map", crashed)
    with open_database(tmp_path / "new") as database:
        add_numbered(database, 0)
        database._store._commit()
        shutil.copy(tmp_path / "new-wal", f"{crashed}-wal")
    assert verify(crashed) == (280, False)


def test_a_table_added_to_the_schema_reaches_older_maps(tmp_path, monkeypatch):
    path = fill(tmp_path / "map", range(4))
    pairs = Table("pairs", "key INTEGER, other INTEGER, weight REAL", 2, place_keys=("key", "other"))
    monkeypatch.setattr(schema, "TABLES", (*schema.TABLES, pairs))
    with reading(path) as reader:
        assert list(reader.rows(pairs)) == []
    with open_database(path) as database:
        for row in ((0, 1, 0.5), (1, 2, 0.5), (2, 3, 0.5), (2, 3, 0.75)):
            database._store.put(pairs, row)
        database.remove(1)
    with reading(path) as reader:
        assert list(reader.rows(pairs)) == [(2, 3, 0.75)]


def test_the_settings_beside_a_model_of_0_1_0_follow_it_and_set_no_capacity():
    settings = vpr.load_settings(file=FORMAT_1 / "config.yaml")
    assert vpr.Encoder(settings).model.fingerprint == vpr.Model.load(FORMAT_1 / "model.npz").fingerprint
    assert settings.database.capacity is None
