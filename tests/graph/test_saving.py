"""A graph in its map's file."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.database.support import add_numbered, open_database
from tests.graph.support import Site, aligned_error, circuit, drifted, error, lap_before, pose
from vpr.database.mapfile import reading
from vpr.database.salvage import DamagedMap, verify
from vpr.errors import VprError

LAP = 40
TRUTH = circuit(LAP, 100)
ODOMETRY = drifted(TRUTH)
HOST = pose(500_000, 5_200_000, 400, 1.0)


@pytest.fixture
def saved(tmp_path):
    with Site(tmp_path / "site.map") as site:
        site.drive(TRUTH, ODOMETRY, lap_before(LAP))
        site.loop(70, 5, pose(9))
    return tmp_path / "site.map", site.poses(settle=False)


@pytest.mark.parametrize("read_only", [False, True])
def test_poses_and_links_reopen_as_they_were(saved, read_only):
    path, poses = saved
    with Site(path, read_only) as site:
        assert aligned_error(poses, TRUTH) < 0.1 and np.array_equal(site.poses(), poses)
        assert len(site.graph.links()) == 61 and site.held_back() == {(70, 5)}
        assert np.array_equal(site.places[-1].pose, ODOMETRY[-1])


def test_a_copy_taken_before_settling_is_optimised_when_it_opens(tmp_path):
    with Site(tmp_path / "site.map") as site:
        site.drive(TRUTH, ODOMETRY, lap_before(LAP)).database.flush()
        shutil.copy(tmp_path / "site.map", tmp_path / "copy.map")
        poses = site.poses()
    with Site(tmp_path / "copy.map", read_only=True) as copy:
        assert np.array_equal(copy.poses(), poses)


def test_a_visit_is_smoothed_against_a_map_that_does_not_move(saved):
    path, poses = saved
    truth, before = circuit(LAP, 30, 120), path.read_bytes()
    with Site(path, read_only=True) as site:
        site.truth, keys = [*TRUTH, *truth], []
        for step, odometry in enumerate(pose(7, yaw=2) @ drifted(truth)):
            visitor = replace(site.places[0], recording="visit", pose=odometry)
            site.places.append(replace(visitor, key=int(site.graph.add_keyframe(visitor)["key"])))
            keys.append(site.places[-1].key)
            if step > 5:
                site.loop(100 + step, step)
        assert np.array_equal(site.poses(), poses)
        found = np.array([site.graph.placement(key).pose for key in keys])
        assert aligned_error(np.concatenate([poses, found]), np.concatenate([TRUTH, truth])) < 0.1
    assert path.read_bytes() == before


def test_a_host_writes_its_poses_back_and_the_rest_follow(saved):
    path, _ = saved
    wanted = HOST @ TRUTH
    with Site(path) as site:
        site.graph.set_poses({place: wanted[place.id] for place in site.places[:LAP:3]})
        later = circuit(LAP, 20, 120)
        site.truth = list(TRUTH)
        site.drive(later, drifted(later), lambda index: index - 100, "later")
    with Site(path, read_only=True) as site:
        poses = site.poses()
        np.testing.assert_allclose(poses[:LAP:3], wanted[:LAP:3], atol=1e-6, rtol=0)
        assert error(poses, HOST @ np.concatenate([TRUTH, later])) < 0.06 and site.held_back() == {(70, 5)}
        with pytest.raises(VprError, match="read-only"):
            site.graph.set_poses({})


def test_a_host_gives_poses_to_places_that_have_no_odometry(tmp_path):
    with Site(tmp_path / "map") as site:
        places = [add_numbered(site.database, number) for number in range(4)]
        site.graph.set_poses({places[2]: pose(2)})
        site.graph.set_poses({places[0]: [5, 0, 0]})
        with pytest.raises(VprError, match="places"):
            site.graph.set_poses({1: pose()})
    with Site(tmp_path / "map") as site:
        found = [site.graph.pose_of(place) for place in site.database]
        assert [each if each is None else each[0, 3] for each in found] == [5, None, 2, None]
        assert site.graph.placement(0).frame == site.graph.placement(2).frame


def test_photos_keep_their_given_poses_while_a_drive_bends_to_them(tmp_path):
    with open_database(tmp_path / "map") as database:
        for number in range(LAP):
            add_numbered(database, number, "photos", pose=HOST @ TRUTH[number])
    with Site(tmp_path / "map") as site:
        site.truth = list(TRUTH[:LAP])
        poses = site.drive(TRUTH[LAP:], ODOMETRY[LAP:], lambda index: index % LAP).poses()
    assert np.array_equal(poses[:LAP], HOST @ TRUTH[:LAP]) and error(poses, HOST @ TRUTH) < 0.05


@pytest.mark.parametrize("read_only", [False, True])
def test_the_tracks_of_format_1_become_a_graph(tmp_path, read_only):
    """vpr 0.1.0 wrote reset.map: `add_numbered` at x = 0 to 9, then reset and at x = 0 to 4."""
    path = Path(shutil.copy(Path(__file__).parents[1] / "database/format1/reset.map", tmp_path))
    for _ in range(2):
        with Site(path, read_only) as site:
            assert site.poses()[:, 0, 3].tolist() == [*range(10), *range(5)]
            assert [site.graph.placement(key).frame for key in range(15)] == [0] * 10 + [10] * 5
    assert verify(path) == (15, not read_only)


@pytest.mark.parametrize("table", ["nodes", "links"])
def test_damage_is_found_and_salvage_keeps_the_rest_of_the_graph(saved, table, tmp_path):
    path, poses = saved
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE {table} SET data = zeroblob(length(data)) WHERE key = 50")
        connection.execute("UPDATE vectors SET data = zeroblob(36) WHERE key = 20")
    with pytest.raises(VprError, match="damaged"):
        verify(path)
    with reading(path, lenient=True) as reader, open_database(tmp_path / "new") as database:
        list(DamagedMap(reader, path).copy_to(database))
    with Site(tmp_path / "new") as site:
        found = {place.id: site.graph.pose_of(place) for place in site.database}
        assert [id for id, each in found.items() if each is None] == [50] * (table == "nodes")
        assert all(np.array_equal(each, poses[id]) for id, each in found.items() if each is not None)
        assert len(site.graph.links()) == (58 if table == "nodes" else 59)
