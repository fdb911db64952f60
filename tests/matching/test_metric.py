"""Relative poses against exact truth in a ray-cast room, and against motion capture on real images."""

import csv
import struct
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.matching.room import (
    BARREL,
    FISHEYE,
    MATRIX,
    MOVED,
    PINHOLE,
    ROOM,
    WALL,
    WIDTH,
    error,
    frame,
    metres_and_degrees,
    pose,
    rays,
)
from tests.matching.support import Site, estimate, has_scale
from vpr import Camera, Frame, VprError


@pytest.mark.parametrize("camera", [PINHOLE, BARREL, FISHEYE], ids=["ideal", "barrel", "fisheye"])
@pytest.mark.parametrize(
    "sensor",
    [
        "depth",
        pose((0.15, 0, 0)),
        pose((0.15, 0.01, -0.02), (1, -3, 2)),
        pose((-0.15, 0, 0)),
        pose((0, 0.15, 0)),
    ],
    ids=["depth", "parallel", "unrectified", "swapped", "vertical"],
)
def test_depth_or_stereo_gives_the_pose(camera, sensor):
    constraint = estimate(frame(MOVED, camera, sensor), frame(pose(), camera, None))
    metres, degrees = metres_and_degrees(constraint, MOVED)
    assert constraint.has_scale and constraint.inliers >= 40
    assert metres < 0.015 and degrees < 0.2


@settings(max_examples=15)
@given(
    st.tuples(*[st.floats(-0.5, 0.5)] * 3),
    st.tuples(st.floats(-8, 8), st.floats(-12, 12), st.floats(-180, 180)),
)
def test_information_covers_the_error_at_any_roll(position, degrees):
    truth = pose(position, (*degrees[:2], 0)) @ pose(degrees=(0, 0, degrees[2]))
    constraint = estimate(frame(truth), frame(pose()))
    offset = error(constraint, truth)
    assert np.linalg.eigvalsh(constraint.information).min() > 0
    assert offset @ constraint.information @ offset < 16.8  # Chi-squared with six degrees of freedom, 99%.
    assert np.sqrt(np.linalg.inv(constraint.information).diagonal()).max() < 0.05


def test_a_dim_noisy_query_from_another_camera_with_coarse_depth():
    query = frame(MOVED, BARREL)
    random = np.random.default_rng(1)
    dim = 70 * (query.image / 255) ** 1.5 * np.linspace(0.5, 1, WIDTH) + random.normal(
        3, 1, query.image.shape
    )
    depth = cv2.resize(query.depth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    depth[::9], depth[:, ::11] = 0, np.nan
    query = replace(query, image=np.dstack([dim.clip(0, 255).astype(np.uint8)] * 3), depth=depth)
    metres, degrees = metres_and_degrees(estimate(query, frame(pose(), FISHEYE)), MOVED)
    assert metres < 0.03 and degrees < 0.4


def test_a_large_image_keeps_to_the_budget_and_to_its_intrinsics():
    def enlarged(small):
        matrix = MATRIX * [[4], [4], [1]] + [[0, 0, 1.5], [0, 0, 1.5], [0, 0, 0]]
        return replace(small, image=cv2.resize(small.image, None, fx=4, fy=4), camera=Camera(matrix))

    site = Site(place_kilobytes=20)
    place = site.add(enlarged(frame(pose())))
    metres, degrees = metres_and_degrees(site.loop(enlarged(frame(MOVED)), place), MOVED)
    assert 19 * 1024 < len(site.database.attachment(place.key, "keypoints")) <= 20 * 1024
    assert metres < 0.02 and degrees < 0.3


@pytest.mark.parametrize("walls", [ROOM, WALL], ids=["room", "plane"])
def test_intrinsics_alone_give_rotation_and_direction(walls):
    truth = pose((0.6, -0.1, 0.05), (3, -9, 4))
    constraint = estimate(frame(truth, BARREL, None, walls), frame(pose(), BARREL, None, walls))
    assert not constraint.has_scale and constraint.information is None
    assert metres_and_degrees(constraint, truth)[1] < 0.5
    assert constraint.pose[:3, 3] == pytest.approx(truth[:3, 3] / np.linalg.norm(truth[:3, 3]), abs=0.04)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (4, 14, -6)])
def test_a_turn_on_the_spot_has_no_direction(degrees):
    truth = pose(degrees=degrees)
    constraint = estimate(frame(truth, sensor=None), frame(pose(), sensor=None))
    assert metres_and_degrees(constraint, truth)[1] < 0.1
    assert not constraint.pose[:3, 3].any()


def test_a_plane_that_two_motions_explain_is_refused():
    truth = pose((0.25, 0, 0.7))
    assert estimate(frame(truth, sensor=None, walls=WALL), frame(pose(), sensor=None, walls=WALL)) is None
    assert metres_and_degrees(estimate(frame(truth, walls=WALL), frame(pose(), walls=WALL)), truth)[0] < 0.02


@pytest.mark.parametrize("sensor", ["depth", pose((0.15, 0, 0)), None], ids=["depth", "stereo", "mono"])
def test_another_room_or_a_blank_image_is_refused(sensor):
    query = frame(MOVED, sensor=sensor)
    blank = replace(query, image=np.full_like(query.image, 90))
    assert estimate(query, frame(pose(), seed=10)) is None
    assert estimate(blank, query) is None and estimate(query, blank) is None


def test_the_same_poster_in_another_room_is_refused():
    query, place = frame(pose()), frame(pose(), seed=10)
    place.image[90:270, 140:360] = query.image[90:270, 130:350]
    place = replace(place, depth=None)
    assert estimate(query, place, min_agreement=0, max_position_sigma=1, max_rotation_sigma=10) is not None
    assert estimate(query, place, max_position_sigma=1, max_rotation_sigma=10) is None


def test_a_view_of_one_small_spot_does_not_pin_the_pose():
    query, place = frame(MOVED, walls=WALL), frame(pose(), sensor=None, walls=WALL)
    image = np.full_like(query.image, 128)
    image[120:240, 170:310] = query.image[120:240, 170:310]
    query = replace(query, image=image)
    assert estimate(query, place, min_agreement=0, max_position_sigma=9, max_rotation_sigma=30).has_scale
    assert estimate(query, place, min_agreement=0) is None


def test_the_result_does_not_depend_on_earlier_calls():
    site, query, place = Site(), frame(MOVED), frame(pose())
    site.poses.warm_up()
    site.loop(place, site.add(query))
    assert np.array_equal(site.loop(query, site.add(place)).pose, estimate(query, place).pose)


def test_unusable_input():
    site, query = Site(), frame(pose())
    place = site.add(query)
    assert site.poses.attachments(Frame(query.image)) == {} and site.loop(Frame(query.image), place) is None
    for side in (1, 63, 64):
        small = replace(query, image=query.image[:side, :side], depth=query.depth[:side, :side])
        assert site.loop(small, place) is None
    packed = site.database.attachment(place.key, "keypoints")
    for damaged in (b"", packed[:20], packed[:200], packed + b"0"):
        site.database.attach((place := site.add(query)).key, "keypoints", damaged)
        assert site.loop(query, place) is None


@pytest.mark.parametrize("mapped", ["depth", pose((0.15, 0, 0))], ids=["depth", "stereo"])
def test_the_mapped_sides_depth_serves_a_query_without(mapped):
    constraint = estimate(frame(MOVED, BARREL, None), frame(pose(), FISHEYE, mapped))
    metres, degrees = metres_and_degrees(constraint, MOVED)
    assert constraint.has_scale and metres < 0.015 and degrees < 0.2


@pytest.mark.parametrize("count", [300, 30_000])
def test_a_callers_own_points_stand_in_for_depth(count):
    seen, random = frame(MOVED), np.random.default_rng(0)
    points = random.permutation((rays(PINHOLE) * seen.depth[..., None]).reshape(-1, 3))[:count]
    junk = [[0, 0, -3], [np.nan] * 3, [900, 0, 1], [0, 0, 0]]
    own, bare = replace(seen, depth=None, points=np.vstack([points, junk])), frame(pose(), sensor=None)
    for constraint, truth in ((estimate(own, bare), MOVED), (estimate(bare, own), np.linalg.inv(MOVED))):
        offset = error(constraint, truth)
        assert np.linalg.norm(offset[:3]) < 0.03 and offset @ constraint.information @ offset < 16.8
    assert not has_scale(estimate(replace(own, points=[]), bare))
    with pytest.raises(VprError, match="a row of x y z"):
        replace(own, points=points.T)


def test_a_lens_of_twice_the_length():
    longer = Camera(MATRIX * [[2, 1, 1], [1, 2, 1], [1, 1, 1]])
    for query, place in ((longer, PINHOLE), (PINHOLE, longer)):
        metres, degrees = metres_and_degrees(estimate(frame(MOVED, query, None), frame(pose(), place)), MOVED)
        assert metres < 0.04 and degrees < 0.6


@pytest.mark.parametrize("camera", [BARREL, FISHEYE], ids=["barrel", "fisheye"])
def test_the_jpeg_that_format_1_kept_gives_the_pose(camera):
    site, image = Site(), frame(pose(), camera).image
    numbers = *camera.matrix.diagonal()[:2], *camera.matrix[:2, 2]
    coefficients = np.pad(camera.distortion, (0, 9 * (camera is BARREL))).astype("<f8")
    header = struct.pack("<?4dB", camera is FISHEYE, *numbers, len(coefficients)) + coefficients.tobytes()
    packed = header + cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
    found = []
    for stored in (packed, packed[:20], packed[: len(header)], packed[: len(header) + 50]):
        site.database.attach((place := site.add(Frame(image))).key, "metric", stored)
        found.append(site.loop(frame(MOVED, replace(PINHOLE, body_from_camera=MOVED)), place))
    assert metres_and_degrees(found[0], MOVED)[0] < 0.015 and found[0].body and not any(found[1:])


def check_euroc(found, truth):
    errors = np.array([metres_and_degrees(one, np.linalg.inv(truth[j]) @ truth[i]) for i, j, one in found])
    assert len(errors) >= 15
    assert (np.median(errors, axis=0) < (0.05, 1)).all() and (errors.max(axis=0) < (0.3, 5)).all()


def test_real_stereo_pairs_chosen_blindly_are_accurate_or_refused(euroc):
    frames, truth = euroc
    pairs = [(i, j) for i in range(30, 100, 3) for j in range(i % 5, i - 10, 5)]
    site = Site()
    places = [site.add(replace(one, pose=None, right=None)) for one in frames[:90]]
    results = ((i, j, site.poses.measure(frames[i], places[j]).constraint) for i, j in pairs)
    check_euroc([result for result in results if result[2]], truth)


def test_the_metric_loops_of_a_real_flight(euroc, data, cli, tmp_path):
    cli("run", data / "euroc_v1_01_sparse", "--out", tmp_path)
    found = []
    for row in csv.DictReader((tmp_path / "loops.csv").read_text().splitlines()):
        if row["x"]:
            turn = Rotation.from_quat([float(row[key]) for key in ("qx", "qy", "qz", "qw")])
            relative = pose([float(row[key]) for key in "xyz"], turn.as_rotvec(degrees=True))
            found.append((int(row["query_id"]), int(row["match_id"]), SimpleNamespace(pose=relative)))
    check_euroc(found, euroc[1])
