"""The pose of a single calibrated image in a map."""

import csv
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.matching.conftest import motion_capture
from tests.matching.room import BARREL, MATRIX, PINHOLE, frame, pose
from vpr import LoopDetector
from vpr.config.source import SourceSettings
from vpr.geometry import as_pose, pose_vector, rotation_angle
from vpr.loops.locate import Locator
from vpr.sources.opening import open_source

MOUNT = pose((0.3, 0.1, 0.5), (-69.282, 69.282, -69.282))
WORLD = pose((40, -7, 2), (0, 0, 30))
WALK = [pose((0.3 * i, 0.04 * (i % 2), 0.05 * i), (i % 3, 6 * (i % 2), 0)) for i in range(-4, 5)]
QUERY = pose((0.2, -0.15, 0.5), (4, -9, 100))
inv = np.linalg.inv


def offset(found, truth):
    return np.linalg.norm(found[:3, 3] - truth[:3, 3]), np.degrees(rotation_angle(inv(found) @ truth))


def build(path, mount=MOUNT):
    with LoopDetector(map_path=path) as detector:
        for where in WALK:
            camera = replace(PINHOLE, body_from_camera=mount)
            detector.process(frame(where).image, pose=WORLD @ where @ inv(MOUNT), camera=camera)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site") / "site.map")


def rows(folder):
    return {Path(row["query"]).stem: row for row in csv.DictReader((folder / "positions.csv").open())}


def pose_in(row):
    return as_pose([float(row[key]) for key in ("x", "y", "z", "qx", "qy", "qz", "qw")])


def test_another_camera_is_located_at_any_roll(site):
    image = frame(QUERY, BARREL).image
    with LoopDetector(map_path=site, read_only=True) as detector:
        best, *rest = detector.locate(image, camera=BARREL)
        body = detector.locate(image, 1, camera=replace(BARREL, body_from_camera=MOUNT))[0].map_pose
        assert detector.locate(image)[0].map_pose is None
        assert detector.locate(frame(QUERY, seed=10).image, camera=MATRIX)[0].map_pose is None
    assert np.less(offset(best.map_pose, WORLD @ QUERY), (0.015, 0.3)).all() and len(rest) == 4
    np.testing.assert_allclose(body, best.map_pose @ inv(MOUNT), atol=1e-9)
    for candidate in (best, *rest):
        assert offset(candidate.constraint.pose, inv(WALK[candidate.match_id]) @ QUERY)[0] < 0.03


@pytest.mark.parametrize("step", [1, 4])
def test_a_lap_that_has_drifted_does_not_blur_the_pose_and_an_exact_twin_withholds_it(tmp_path, step):
    shifted, camera = pose((0.5, 0, 0)) @ WORLD, replace(PINHOLE, body_from_camera=MOUNT)
    with LoopDetector(map_path=build(tmp_path / "a.map")) as detector:
        for where in WALK[::step]:
            detector.process(frame(where).image, pose=shifted @ where @ inv(MOUNT), camera=camera)
        unjoined = Locator(
            detector.database, detector.settings.loops, detector.poses, lambda place: place.pose
        )
        query = frame(QUERY, sensor=None)
        found = unjoined.locate(query, 1)[0].map_pose
    assert found is None if step == 1 else offset(found, WORLD @ QUERY)[0] < 0.02


def test_query_writes_the_cameras_pose_or_why_there_is_none(site, cli, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for name, seed in (("here", 0), ("elsewhere", 10)):
        cv2.imwrite(str(photos / f"{name}.png"), frame(QUERY, seed=seed).image)
    camera = (
        "--set",
        "source.intrinsics=[330,332,243,176]",
        "--set",
        "source.body_from_camera=[1,2,3,0,0,0,1]",
    )
    assert "a verified pose" in cli("query", site, photos, "--out", tmp_path / "a", *camera)
    here, elsewhere = (rows(tmp_path / "a")[name] for name in ("here", "elsewhere"))
    assert offset(pose_in(here), WORLD @ QUERY)[0] < 0.015 < float(here["sigma"]) * 2 < 0.1
    assert elsewhere["x"] and not elsewhere["qw"] and "too few keypoints" in elsewhere["note"]
    cli("query", build(tmp_path / "bare.map", None), photos, "--out", tmp_path / "b", *camera)
    assert "source.body_from_camera" in rows(tmp_path / "b")["here"]["note"]


def test_photos_in_any_order_get_points_from_their_colmap_poses(cli, tmp_path):
    (tmp_path / "images").mkdir()
    lines = []
    for number, where in enumerate(WALK, 1):
        name, back = f"{number * 4 % 9}0.png", inv(WORLD @ where)
        cv2.imwrite(str(tmp_path / "images" / name), frame(where).image)
        x, y, z, *turn, w = pose_vector(back)
        lines.append(" ".join(map(str, (number, w, *turn, x, y, z, 1, name))) + "\n\n")
    (tmp_path / "images.txt").write_text("".join(lines))
    (tmp_path / "cameras.txt").write_text("1 PINHOLE 480 360 330 332 243.5 176.5\n")
    cli("map", "build", tmp_path, "--map", tmp_path / "a.map")
    with LoopDetector(map_path=tmp_path / "a.map", read_only=True) as detector:
        assert (
            offset(detector.locate(frame(QUERY).image, camera=MATRIX)[0].map_pose, WORLD @ QUERY)[0] < 0.015
        )


def test_the_second_half_of_a_real_flight_in_the_first(data):
    with open_source(folder := data / "euroc_v1_01_sparse", SourceSettings()) as source:
        frames = list(source)
    truth, camera = (
        motion_capture(folder, frames),
        replace(frames[0].camera, right=None, body_from_camera=np.eye(4)),
    )
    with LoopDetector() as detector:
        for one, where in zip(frames[:50], truth, strict=False):
            detector.process(one.image, pose=where, camera=camera)
        found = [detector.locate(one.image, camera=camera)[0].map_pose for one in frames[50:]]
    errors = np.array([offset(*pair) for pair in zip(found, truth[50:], strict=True) if pair[0] is not None])
    assert (
        (errors[:, 0] < 0.1).sum() >= 43
        and np.median(errors[:, 0]) < 0.025
        and (errors.max(axis=0) < (0.3, 3)).all()
    )
