"""A second rendered drive in the map of a first, through the detector and the commands."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.graph.support import error, pose
from tests.jobs.support import read_json, rows
from vpr import LoopDetector, load_settings
from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag
from vpr.jobs import maps
from vpr.jobs.replay import replay
from vpr.report.trajectory import write_tum

MAPPED, SECOND = range(45), range(110, 140)  # A lap has 103 frames.


@pytest.fixture(scope="module")
def drive():
    return Drive(1.5, (320, 240), laps=1.5)


@pytest.fixture(scope="module")
def first(drive):
    return [replace(drive[index], pose=drive.truth[index], gps=None) for index in MAPPED]


@pytest.fixture(scope="module")
def second(drive):
    start = np.linalg.inv(drive.odometry[SECOND[0]])
    return [replace(drive[index], pose=start @ drive.odometry[index], gps=None) for index in SECOND]


def record(path, frames, recording):
    with LoopDetector.from_preset(map_path=path, recording=recording) as detector:
        return [detector.process_frame(frame) for frame in frames]


@pytest.fixture(scope="module")
def mapped(first, tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "site.map"
    for result, frame in zip(record(path, first, "ground"), first, strict=True):
        assert result.localisation.state == "localised" and np.allclose(result.map_pose, frame.pose)
    # Loops between two lines cannot tell which of them is bent, so the true one is fixed.
    with LoopDetector.from_preset(map_path=path) as detector:
        detector.graph.set_poses({place: place.pose for place in detector.database})
    return path


def positions(path):
    return np.loadtxt(path)[:, 1:4]


@pytest.mark.parametrize("localise", [True, False])
def test_every_frame_of_a_second_run_is_in_the_maps_frame(mapped, second, drive, tmp_path, localise):
    record_bag(second, tmp_path / "second.bag", "ros1")
    results = []
    for out in (tmp_path / "once", tmp_path / "again"):
        site = shutil.copy(mapped, out.with_suffix(".map"))
        replay(tmp_path / "second.bag", load_settings(), out, map_path=site, localise=localise)
        results.append([(out / name).read_bytes() for name in ("corrected.tum", "frames.csv", "graph.g2o")])
    truth, graph = drive.truth[SECOND, :3, 3], read_json(out / "summary.json")["graph"]
    errors = np.linalg.norm(positions(out / "corrected.tum") - truth, axis=1)
    assert np.median(errors) < 0.08 and errors.max() < 0.3  # The first 18 m have only biased odometry.
    assert (graph["frame"], graph["joined"], graph["held_back"]) == ("ground", ["ground"], [])
    assert "Joined to ground" in (out / "report.html").read_text("utf-8") and results[0] == results[1]
    assert (site.read_bytes() == mapped.read_bytes()) == localise == (out / "localised.tum").exists()
    if localise:
        live = positions(out / "localised.tum")
        assert len(live) >= 20 and np.linalg.norm(live - truth[-len(live) :], axis=1).max() < 0.2


@pytest.mark.parametrize("read_only", [True, False])
def test_a_kidnapped_robot_finds_itself_again(mapped, second, drive, tmp_path, read_only):
    site = shutil.copy(mapped, tmp_path)
    carried = second[28].pose @ np.linalg.inv(second[0].pose)
    frames = [*second[14:29], *(replace(frame, pose=carried @ frame.pose) for frame in second[:13])]
    with LoopDetector.from_preset(map_path=site, read_only=read_only) as detector:
        results = [detector.process_frame(replace(frame, id=None, stamp=None)) for frame in frames]
    for at, index in ((14, SECOND[28]), (-1, SECOND[12])):
        assert results[at].localisation.state == "localised"
        assert error(results[at].map_pose[None], drive.truth[[index]]) < 0.2


@pytest.mark.parametrize("options", [(), ("--set", "database.capacity=40"), ("--apart",)])
def test_merging_finds_the_loops_between_two_robots_maps(mapped, second, drive, tmp_path, cli, options):
    record(tmp_path / "other.map", second, "other")
    said = cli("map", "merge", mapped, tmp_path / "other.map", "--map", tmp_path / "both.map", *options)
    maps.export(tmp_path / "both.map", out=tmp_path / "out")
    table, is_joined = rows(tmp_path / "out/places.csv"), "--apart" not in options
    assert (
        ("in one frame: ground, other" in said)
        == is_joined
        == ({row["frame"] for row in table} == {"ground"})
    )
    assert len(table) == (40 if "--set" in options else len(MAPPED) + len(SECOND))
    errors = [
        np.linalg.norm([float(row[axis]) for axis in "xyz"] - drive.truth[int(row["id"]), :3, 3])
        for row in table
    ]
    assert (max(errors) < 0.25) == is_joined
    assert (tmp_path / "out/graph.g2o").read_text().count("VERTEX") == len(table)


def test_a_hosts_trajectory_moves_the_map(mapped, second, drive, tmp_path, cli):
    site, moved = shutil.copy(mapped, tmp_path), pose(1000, 2000, 0, 2.5) @ drive.truth
    write_tum(tmp_path / "host.tum", drive.stamps[:30].round(6).tolist(), moved[:30])
    assert "30 of 45 places" in cli("map", "set-poses", site, tmp_path / "host.tum")
    write_tum(tmp_path / "other.tum", [1, 2], moved[:2])
    assert "stamps" in cli("map", "set-poses", site, tmp_path / "other.tum", fails=True)
    with LoopDetector.from_preset(map_path=site, read_only=True) as detector:
        found = [detector.process_frame(frame).map_pose for frame in second][-1]
        located = detector.locate(second[9].image, camera=second[9].camera)[0].map_pose
    assert error(np.array([found, located]), moved[[SECOND[-1], SECOND[9]]]) < 0.2


@pytest.fixture(scope="module")
def twins(mapped, second, drive, tmp_path_factory):
    """The street again, 4 m higher up, and made of the second drive's very images."""
    path = shutil.copy(mapped, tmp_path_factory.mktemp("twins"))
    with LoopDetector.from_preset(
        "fast", {"loops.threshold": 1.0}, map_path=path, recording="roof"
    ) as detector:
        places = [detector.process_frame(frame).place for frame in second]
        detector.graph.set_poses({place: pose(z=4) @ drive.truth[place.id] for place in places})
    return path


@pytest.mark.parametrize("hint", ["none", "recording", "pose"])
def test_a_hint_chooses_between_twin_floors(twins, second, drive, hint):
    overrides = {"graph.start_recording": "ground"} if hint == "recording" else {}
    with LoopDetector.from_preset("fast", overrides, map_path=twins, read_only=True) as detector:
        if hint == "pose":
            detector.hint(drive.truth[SECOND[0]])
        results = [detector.process_frame(frame) for frame in second[:20]]
    floor, height = ("roof", 4) if hint == "none" else ("ground", 0)
    assert {result.loop.place.recording for result in results if result.loop} == {floor}
    assert results[-1].localisation.state == "localised"
    assert error(results[-1].map_pose[None], pose(z=height) @ drive.truth[[SECOND[19]]]) < 0.2
