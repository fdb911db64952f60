"""Drift, false loops, joins, GPS and eviction, on simulated drives."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from tests.graph.support import INFORMATION, Site, aligned_error, circuit, drifted, error, lap_before, pose
from vpr.config.graph import GraphSettings
from vpr.errors import VprError
from vpr.geometry import GpsFix
from vpr.graph import network

LAP = 60
TRUTH = circuit(LAP, 150)
ELSEWHERE = pose(300, -200, 5, 2.0)


def own_frame(poses):
    return np.linalg.inv(poses[0]) @ poses


def shift(first, second):
    return np.linalg.norm(first[:, :3, 3] - second[:, :3, 3], axis=1).max()


@pytest.mark.parametrize("quality", [0.1, 1, 5])
def test_odometry_of_any_quality_is_improved_and_its_noise_found(quality):
    odometry = drifted(TRUTH, 0.03 * quality, 0.5 * quality)
    with Site() as site:
        poses = site.drive(TRUTH, odometry, lap_before(LAP)).poses()
        assert aligned_error(poses, TRUTH) < aligned_error(odometry, TRUTH) / 6 and not site.held_back()
        np.testing.assert_allclose(poses[0], TRUTH[0], atol=1e-9)
        ratios = np.sqrt(site.graph.solution.noise[0] / site.graph.stated_noise) / quality
        assert ratios.min() > 0.4 and ratios.max() < 1.5


def test_a_bias_that_turns_the_path_round_twice_is_undone_by_thinned_loops(monkeypatch):
    monkeypatch.setattr(network, "_BUDGET", 2e5)  # As if the map were 25 times as large.
    truth = circuit(100, 2400)
    rng = np.random.default_rng(0)
    with Site() as site:
        site.drive(
            truth,
            drifted(truth, 0.005, 0.05, bias=0.3),
            lambda i: i % 100 + 100 * rng.integers(i // 100) if i >= 100 else None,
        )
        assert aligned_error(site.poses(), truth) < 0.1 and not site.held_back()
        assert site.graph.solution.stride > 1


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000), query=st.integers(30, 149), back=st.integers(10, 30), length=st.integers(1, 4)
)
def test_false_loops_are_reported_and_move_nothing(seed, query, back, length):
    with Site() as site:
        before = site.drive(TRUTH, drifted(TRUTH, seed=seed), lap_before(LAP)).poses()
    with Site() as site:
        site.drive(TRUTH, drifted(TRUTH, seed=seed), lap_before(LAP))
        false = {(query - step, query - back + 4 - step) for step in range(length)}
        for key, other in false:  # As between twin corridors, they agree with each other.
            site.graph.add_loop(key, other, pose(0.1), INFORMATION)
        assert shift(site.poses(), before) < 0.05 and site.held_back() == false


def test_a_false_loop_that_was_believed_is_taken_out():
    odometry, false = drifted(TRUTH), (LAP - 8, 0)
    with Site() as site:
        site.drive(TRUTH[:LAP], odometry[:LAP])
        site.loop(*false, offset=pose(1.5, 1.5))
        site.poses()
        assert not site.held_back()
        site.drive(TRUTH[LAP:], odometry[LAP:], lap_before(LAP), starts=False)
        assert aligned_error(site.poses(), TRUTH) < 0.12 and site.held_back() == {false}


def test_recordings_join_on_two_loops_and_the_first_stays_where_it_is():
    second = circuit(LAP, 40, 80)
    with Site() as site:
        first = site.drive(TRUTH[:LAP], ELSEWHERE @ TRUTH[:LAP]).poses()
        site.drive(second, own_frame(drifted(second)), recording="later")
        site.loop(LAP + 5, 25)
        site.poses()
        assert site.graph.frame_of(site.places[-1]) == "later" and len(site.held_back()) == 1
        for step in (6, 20, 21, 35, 36):
            site.loop(LAP + step, 20 + step)
        poses = site.poses()
        assert site.graph.frame_of(site.places[-1]) == "drive" and not site.held_back()
        assert error(poses, ELSEWHERE @ np.concatenate([TRUTH[:LAP], second])) < 0.2
        np.testing.assert_allclose(poses[:LAP, :3, 3].mean(axis=0), first[:, :3, 3].mean(axis=0))


def test_a_join_to_a_twin_gives_way_to_a_longer_run():
    second = circuit(LAP, 40, LAP)
    with Site() as site:
        site.drive(TRUTH[:LAP], TRUTH[:LAP]).drive(second[:3], own_frame(second)[:3], recording="later")
        false = {(LAP + step, 30 + step) for step in range(3)}
        for key, other in false:
            site.graph.add_loop(key, other, np.eye(4), INFORMATION)
        assert error(site.poses()[LAP:], second[:3]) > 10
        site.drive(second[3:], own_frame(second)[3:], lap_before(LAP), "later", starts=False)
        assert error(site.poses()[LAP:], second) < 0.1 and site.held_back() == false


@pytest.mark.parametrize("view_broke", [True, False])
def test_a_kidnapping_cuts_the_odometry_only_where_the_view_broke_off(view_broke, tmp_path):
    truth = np.concatenate([TRUTH[:80], TRUTH[105:135]])
    odometry = drifted(TRUTH[:110])
    odometry[80:] = odometry[80] @ own_frame(drifted(truth[80:]))
    with Site(tmp_path / "map") as site:
        site.drive(
            truth,
            odometry,
            lambda i: None if i < LAP else (i + 25 * (i >= 80)) % LAP,
            breaks=[80] * view_broke,
        )
        poses = site.poses()
        assert aligned_error(poses[:80], truth[:80]) < 0.2
        assert (aligned_error(poses, truth) < 0.2) == view_broke == (not site.held_back())
    with Site(tmp_path / "map") as site:
        site.drive(truth[:1], odometry[:1], recording="other")
        assert shift(site.poses()[:-1], poses) < 0.02


def fixes_of(truth, heading, sigma, altitude=True):
    noise = np.random.default_rng(0).normal(size=(len(truth), 3)) * sigma
    east, north, up = ((pose(yaw=heading) @ truth)[:, :3, 3] + noise).T
    start = np.ones(len(truth))
    lon, lat, _ = Geod(ellps="WGS84").fwd(
        179.999 * start, -17 * start, np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    )
    return [
        GpsFix(*each[:2], 50 + each[2] if altitude else None, sigma)
        for each in zip(lat, lon, up, strict=True)
    ]


@pytest.mark.parametrize("altitude", [True, False])
def test_gps_bounds_the_drift_and_georeferences_the_map_across_the_date_line(altitude):
    truth = circuit(900, 600, spacing=3)
    odometry, exact, fixes = drifted(truth), fixes_of(truth, 2.0, 0), fixes_of(truth, 2.0, 1.0, altitude)
    fixes[0], fixes[300:303] = GpsFix(0, 0, 0, 1), fixes[330:333]
    with Site() as site:
        poses = site.drive(truth, odometry, fixes=fixes).poses()
        found = site.graph.georeference().degrees(poses[:, :3, 3])
    wanted = np.array([(fix.longitude, fix.latitude, fix.altitude) for fix in exact])
    off = Geod(ellps="WGS84").inv(found[:, 1], found[:, 0], wanted[:, 0], wanted[:, 1])[2]
    assert aligned_error(odometry, truth) > 20 and np.sqrt(np.mean(off**2)) < 1.5
    assert np.abs(found[:, 2] - wanted[:, 2]).mean() < 2 if altitude else np.isnan(found[:, 2]).all()


def test_fixes_that_do_not_tell_the_heading_change_nothing():
    with Site() as site:
        odometry = drifted(TRUTH)
        poses = site.drive(TRUTH, odometry, fixes=fixes_of(TRUTH, 0, 15.0)).poses()
        assert site.graph.georeference() is None and shift(poses, odometry) < 1e-9


@pytest.mark.parametrize("match", [lap_before(LAP), lambda i: i % LAP if i >= LAP else None])
def test_a_rolling_map_stays_bounded_and_keeps_what_its_evicted_loops_said(match):
    truth = circuit(LAP, 900)
    odometry = drifted(truth, bias=0.2)
    with Site(capacity=130) as site:
        poses = site.drive(truth, odometry, match).poses()
        kept = [place.id for place in site.database]
        assert len(site.graph) == 130 and len(site.graph.links()) < 130 and not site.held_back()
        assert aligned_error(poses, truth[kept]) < 0.35


def test_a_join_outlives_the_places_that_made_it():
    second = circuit(LAP, 30, LAP)
    with Site() as site:
        site.drive(TRUTH[:LAP], TRUTH[:LAP])
        site.drive(second, own_frame(second), lambda i: i - LAP if 10 <= i - LAP < 14 else None, "later")
        for key in (*range(LAP + 9, LAP + 15), *range(9, 15)):
            site.database.remove(key)
        assert shift(site.poses()[-1:], second[-1:]) < 0.5


def test_a_loop_is_taken_in_by_another_thread_and_settling_does_not_depend_on_when():
    odometry, results = drifted(TRUTH), []
    for waits in (False, True):
        with Site() as site:
            site.drive(TRUTH[:70], odometry[:70], lap_before(LAP))
            deadline = time.monotonic() + 120
            while waits and aligned_error(site.poses(settle=False), TRUTH[:70]) > 0.2:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            results.append(site.drive(TRUTH[70:], odometry[70:], lap_before(LAP), starts=False).poses())
    assert np.array_equal(*results)


def test_a_graph_over_the_limit_keeps_its_odometry_and_says_so():
    with Site(settings=GraphSettings(max_vertices=100)) as site:
        odometry = drifted(TRUTH)
        assert shift(site.drive(TRUTH, odometry, lap_before(LAP)).poses()[100:], odometry[100:]) < 1e-9
        assert "graph.max_vertices" in site.graph.notes[0]


@pytest.mark.parametrize(
    "information", [np.eye(3), np.zeros((6, 6)), -np.eye(6), np.full((6, 6), np.nan), "x"]
)
def test_bad_information_is_refused(information):
    with Site() as site, pytest.raises(VprError, match="information"):
        site.drive(TRUTH[:3], TRUTH[:3]).graph.add_loop(2, 0, np.eye(4), information)
