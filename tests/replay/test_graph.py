"""The graph, its optimisation and the GeoJSON, from decisions that are known exactly."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.replay.support import PIXEL, read_json, rows, write_run
from vpr.camera import Camera
from vpr.config.graph import GraphSettings
from vpr.demo.drive import Drive
from vpr.frame import Frame
from vpr.geometry import GpsFix, as_pose
from vpr.matching.constraint import Constraint
from vpr.report.optimise import correct_trajectory

MOUNT = Drive(2, (16, 12)).camera.body_from_camera
INFORMATION = np.diag(1 / np.square([0.02, 0.01, 0.05, 0.002, 0.001, 0.004]))


@pytest.fixture
def gtsam(require):
    require(find_spec("gtsam"), "gtsam")
    import gtsam

    return gtsam


@pytest.fixture(scope="module")
def drive():
    return Drive(2, (16, 12))


def exact_loops(drive):
    cameras, lap = (
        drive.truth @ drive.camera.body_from_camera,
        int(np.searchsorted(drive.travelled, drive.lap_length)),
    )
    return {
        query: (
            query - lap,
            0.9,
            Constraint(np.linalg.inv(cameras[query - lap]) @ cameras[query], True, 50, INFORMATION, MOUNT),
        )
        for query in range(lap, len(drive))
    }


def loop_edges(folder):
    edges = [
        line.split()[1:]
        for line in (folder / "graph.g2o").read_text().splitlines()
        if line.startswith("EDGE")
    ]
    return {(int(a), int(b)): np.array(rest, float) for a, b, *rest in edges if int(b) - int(a) > 1}


def test_edges_are_in_the_body_frame_with_the_covariance_that_sampling_gives(tmp_path, drive, gtsam):
    loops = exact_loops(drive)
    write_run(tmp_path, drive, loops, settings=GraphSettings(convention="gtsam"))
    graph, values = gtsam.readG2o(str(tmp_path / "graph.g2o"), True)
    assert (values.size(), graph.size()) == (len(drive), len(drive) - 1 + len(loops))
    factor = graph.at(graph.size() - 1)
    match, query = factor.keys()
    exact = np.linalg.inv(drive.truth[match]) @ drive.truth[query]
    np.testing.assert_allclose(factor.measured().matrix(), exact, atol=1e-5)

    mount, errors = drive.camera.body_from_camera, []
    for noise in np.random.default_rng(0).normal(size=(3000, 6)) / np.sqrt(INFORMATION.diagonal()):
        nudge = as_pose([*noise[:3], *Rotation.from_rotvec(noise[3:]).as_quat()])
        errors.append(gtsam.Pose3.Logmap(gtsam.Pose3(mount @ nudge @ np.linalg.inv(mount))))
    np.testing.assert_allclose(factor.noiseModel().sigmas(), np.std(errors, axis=0), rtol=0.05)


def test_g2o_weighs_half_angles(tmp_path, drive):
    edges = [
        loop_edges(
            write_run(tmp_path / name, drive, exact_loops(drive), settings=GraphSettings(convention=name))
        )
        for name in ("g2o", "gtsam")
    ]
    g2o, gtsam = (np.array(next(iter(found.values()))[7:]) for found in edges)
    diagonal = np.equal(*np.triu_indices(6))
    np.testing.assert_allclose(g2o[diagonal] / gtsam[diagonal], [1, 1, 1, 4, 4, 4], rtol=1e-5)
    assert not g2o[~diagonal].any()


def test_a_loop_without_scale_or_extrinsics_is_no_edge(tmp_path, drive):
    direction = Constraint(as_pose([0, 0, 1]), False, 30, None)
    write_run(tmp_path, drive, {150: (10, 0.9), 151: (11, 0.9, direction)})
    assert not loop_edges(tmp_path)
    bare, unscaled = rows(tmp_path / "loops.csv")
    assert (bare["z"], bare["has_scale"], bare["unscaled_z"]) == ("", "", "")
    assert (unscaled["z"], unscaled["has_scale"], unscaled["unscaled_z"]) == ("", "0", "1.0")

    unmounted = (replace(frame, camera=Camera(drive.camera.matrix)) for frame in drive)
    assert not loop_edges(write_run(tmp_path, unmounted, exact_loops(drive)))


@pytest.mark.parametrize("kept", [slice(None), slice(5, 8)])
def test_optimisation_removes_drift_and_rejects_false_loops(tmp_path, drive, gtsam, kept):
    loops = dict(list(exact_loops(drive).items())[kept])
    alike = Constraint(as_pose([0.2, 0, 0.1]), True, 50, INFORMATION, MOUNT)
    write_run(tmp_path, drive, loops | {90: (20, 0.9, alike), 91: (21, 0.9, alike), 120: (50, 0.9, alike)})
    correction = correct_trajectory(tmp_path, GraphSettings())
    before, after = (np.loadtxt(tmp_path / name) for name in ("odometry.tum", "corrected.tum"))
    np.testing.assert_array_equal(after[:, 0], drive.stamps)
    errors = [np.linalg.norm(line[:, 1:4] - drive.truth[:, :3, 3], axis=1).mean() for line in (before, after)]
    assert errors[1] < errors[0] / 5
    assert correction.rejected_loops == 3


def test_geojson_is_longitude_first_and_cut_at_the_date_line(tmp_path):
    longitudes = 179.9 + 1e-4 * np.arange(2500) + 5e-5
    frames = [
        Frame(PIXEL, id=index, gps=GpsFix(-17.0, east)) for index, east in enumerate(longitudes.tolist())
    ]
    features = read_json(write_run(tmp_path, frames, {1001: (998, 0.9)}) / "track.geojson")["features"]
    track = []
    for feature in features:
        geometry = feature["geometry"]
        parts = (
            geometry["coordinates"] if geometry["type"] == "MultiLineString" else [geometry["coordinates"]]
        )
        assert all(np.ptp(part, axis=0)[0] < 1 for part in parts)
        if feature["properties"]["kind"] == "track":
            track += [tuple(point) for part in parts for point in part]
    assert {y for _, y in track} == {-17.0}
    assert len({x for x, _ in track if abs(x) < 180}) == 2500
    (loop,) = (feature["properties"] for feature in features if feature["properties"]["kind"] == "loop")
    assert (loop["query_id"], loop["match_id"]) == (1001, 998)


def test_a_loop_whose_mount_is_not_confirmed_is_no_edge(drive, tmp_path):
    loops = {
        query: (match, score, replace(constraint, body_from_camera=None))
        for query, (match, score, constraint) in exact_loops(drive).items()
    }
    assert not loop_edges(write_run(tmp_path, drive, loops))
