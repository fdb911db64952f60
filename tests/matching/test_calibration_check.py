"""Right and wrong calibrations, on a real flight with simulated drift and in a ray-cast room."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.matching.room import MATRIX, MOVED, frame, metres_and_degrees, pose
from tests.matching.support import Site, drifted
from vpr import Camera, LoopDetector
from vpr.camera import OtherScale
from vpr.matching.solver import PoseSolver

LINK_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
MOUNT = pose((0.3, 0.1, 0.5)) @ LINK_FROM_OPTICAL
inv = np.linalg.inv


def odometry(cameras, *noise):
    return drifted(np.array(cameras) @ inv(MOUNT), *noise)


def positions(poses):
    return [one[:3, 3] for one in poses]


def follow(frames, poses, mount=MOUNT, **fields):
    """Each frame is tried against the one before, as if that were a loop."""
    site, found, place = Site(), [], None
    for one, where in zip(frames, poses, strict=True):
        one = replace(one, pose=where, camera=replace(one.camera, body_from_camera=mount, **fields))
        if place:
            found.append(site.loop(one, place))
        place = site.add(one, observed=bool(place))
    return found, site, site.said


def check(site):
    return site.poses.observers[""].check


def metric(found):
    return [one for one in found if one and one.has_scale]


def edges(found):
    return [one for one in metric(found) if one.body]


@pytest.fixture
def flight(euroc):
    return euroc[0][2:16], euroc[1][2:16]


@pytest.mark.parametrize(("drift", "turning"), [(0, 1), (0.02, 1), (0.04, 1), (0.005, 1.35)])
def test_a_right_calibration_is_confirmed_despite_drift_and_skid(flight, drift, turning):
    found, site, _ = follow(flight[0], odometry(flight[1], drift, turning))
    assert not metric(found[:3]) and len(edges(found[-5:])) == 5
    assert not check(site).mount_contradicted
    np.testing.assert_allclose(found[-1].body_from_camera, MOUNT)


def test_positions_alone_confirm_the_scale_and_leave_the_mount_open(flight):
    found, site, said = follow(flight[0], positions(odometry(flight[1])))
    assert len(metric(found[-5:])) == 5 and not edges(found) and not check(site).mount_contradicted
    assert "no edge between bodies: the odometry has no rotations" in said


def test_a_jump_of_the_odometry_is_outlived(flight):
    poses = odometry(flight[1])
    found = follow(flight[0], poses[:3] + [pose((50, 9, 0), (0, 0, 20)) @ one for one in poses[3:]])[0]
    assert len(edges(found[-4:])) == 4


def test_odometry_as_rough_as_gps_condemns_nothing(euroc):
    rough = positions(euroc[1][:28]) + np.random.default_rng(0).normal(0, 1, (28, 3))
    found, _, said = follow(euroc[0][:28], rough)
    assert metric(found[-4:]) and "too erratic" in said


@pytest.mark.parametrize(("factor", "form"), [(0.8, list), (1.3, list), (2, positions)])
def test_a_wrong_baseline_gives_no_metric_pose_at_any_time(flight, factor, form):
    stereo = flight[0][0].camera.left_from_right.copy()
    stereo[:3, 3] *= factor
    found, _, said = follow(flight[0], form(odometry(flight[1])), left_from_right=stereo)
    ratio = said.partition("the odometry moves ")[2].partition(" times as far as the stereo baseline")[0]
    assert not metric(found) and float(ratio) == pytest.approx(1 / factor, rel=0.06)


@pytest.mark.parametrize(
    ("mount", "error", "unit"),
    [
        (MOUNT @ pose(degrees=(25, 0, 0)), 25, "degrees"),
        (MOUNT @ pose(degrees=(0, 0, 170)), 170, "degrees"),
        (pose((1, 0, 0)) @ MOUNT, 1, "m"),
    ],
    ids=["tilted", "upside down", "elsewhere"],
)
def test_a_wrong_mount_gives_poses_between_cameras_only(flight, mount, error, unit):
    found, site, said = follow(flight[0], odometry(flight[1]), mount)
    assert len(metric(found[-5:])) == 5 and not edges(found) and check(site).mount_contradicted
    words = said.partition("the motion puts the camera ")[2].split()
    assert float(words[0]) == pytest.approx(error, rel=0.2) and words[1:3] == [unit, "from"]


@pytest.mark.parametrize("stereo", [True, False])
def test_a_frame_that_is_not_optical_is_mended(flight, stereo):
    frames = [one if stereo else replace(one, right=None) for one in flight[0]]
    _, site, said = follow(frames, odometry(flight[1]), MOUNT @ inv(LINK_FROM_OPTICAL))
    mount = check(site).mount(replace(frames[0].camera, body_from_camera=np.eye(4)))
    np.testing.assert_allclose(mount, MOUNT, atol=1e-9)
    assert "its optical frame is used" in said


def test_a_camera_that_moves_on_the_body_gives_no_edge(flight):
    site = follow(flight[0], odometry(flight[1]))[1]
    panned = replace(flight[0][0].camera, body_from_camera=MOUNT @ pose(degrees=(0, 20, 0)))
    site.poses.observe(replace(flight[0][0], pose=np.eye(4), camera=panned))
    assert check(site).mount(panned) is None and "moves" in check(site).mount_objection


def test_a_settled_check_measures_seldom(euroc, monkeypatch):
    calls, solve = [], PoseSolver.solve
    monkeypatch.setattr(PoseSolver, "solve", lambda *arguments: calls.append(1) or solve(*arguments))
    site = Site()
    for one, where in zip(euroc[0], odometry(euroc[1]), strict=True):
        site.poses.observe(replace(one, pose=where, camera=replace(one.camera, body_from_camera=MOUNT)))
    assert 4 <= len(calls) <= 15


@cache
def walk(turning=True):
    """Without `turning`, in a straight line along the optical axis."""
    sway = [turning * (-1) ** step for step in range(9)]
    cameras = [pose((0.1 * s, 0, 0.25 * i - 1), (2 * s * (i % 3), 6 * s, 0)) for i, s in enumerate(sway)]
    return [frame(where) for where in cameras], cameras


def in_units(frames, factor):
    return [replace(one, depth=one.depth * factor) for one in frames]


@pytest.mark.parametrize("factor", [0.2, 5])
def test_a_wrong_depth_scale_is_named(factor):
    frames, cameras = walk()
    found, _, said = follow(in_units(frames, factor), odometry(cameras))
    ratio = said.partition("the odometry moves ")[2].partition(" times as far as the depth scale")[0]
    assert not metric(found) and float(ratio) == pytest.approx(1 / factor, rel=0.1)


@pytest.mark.parametrize("factor", [0.2, 1])
def test_the_motion_chooses_between_two_scales(factor):
    (frames, cameras), doubt = walk(), OtherScale(5, "the unit is unknown")
    found = follow(in_units(frames, factor), odometry(cameras), other_scale=doubt)[0]
    assert metres_and_degrees(found[-1], inv(cameras[-2]) @ cameras[-1])[0] < 0.02
    found, _, said = follow(in_units(frames[:3], factor), [None] * 3, other_scale=doubt)
    assert not metric(found) and said == "2 loops have no metric pose: the unit is unknown."


def test_a_straight_line_confirms_the_mount_only_for_edges_along_it():
    frames, cameras = walk(turning=False)
    found, site, _ = follow(frames, odometry(cameras, 0.005), MOUNT @ pose(degrees=(0, 0, 180)))
    assert edges(found[-1:]) and not check(site).mount_contradicted
    camera = replace(frames[0].camera, body_from_camera=MOUNT)
    assert check(site).mount(camera, pose((0.4, 0, 0))) is None


def test_a_wrong_focal_length_is_not_blamed_on_the_odometry():
    frames, cameras = walk()
    longer = MATRIX * [[1.6, 1, 1], [1, 1.6, 1], [1, 1, 1]]
    found, _, said = follow(frames, odometry(cameras, 0.005), matrix=longer)
    assert not metric(found) and "check the focal length" in said


def loop(query, **overrides):
    site = Site(**overrides)
    return site.loop(query, site.add(replace(frame(pose(), sensor=None), sensor="another"))), site.said


def stereo(stated, true=(0.15, 0, 0), degrees=(0, 0, 0)):
    query = frame(MOVED, sensor=pose(true, degrees))
    return replace(query, camera=replace(query.camera, left_from_right=stated))


@pytest.mark.parametrize("stated", [(-0.15, 0, 0), (0, -0.15, 0)], ids=["sign", "link axes"])
def test_the_images_mend_the_direction_of_a_baseline(stated):
    constraint, said = loop(stereo(stated))
    assert metres_and_degrees(constraint, MOVED)[0] < 0.015 and "x 0.15 m, y 0.0 m" in said


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: stereo((150, 0, 0)), "the stereo baseline is 150 m"),
        (lambda: stereo((0.15 / 330, 0, 0)), "the stereo baseline is 0.000455 m"),
        (lambda: stereo((0, 0, 0.15)), "neither beside nor above"),
        (lambda: stereo(inv(pose((0.15, 0, 0), (2, 1, 0))), degrees=(2, 1, 0)), "with its opposite"),
        (lambda: stereo(None), "the right camera has no calibration, or no baseline"),
        (lambda: in_units([frame(MOVED)], 1000)[0], "check the depth scale"),
        (lambda: in_units([frame(MOVED)], 0.001)[0], "check the depth scale"),
        (lambda: in_units([frame(MOVED)], 0)[0], "too few keypoints have a depth"),
        (
            lambda: replace(frame(MOVED), camera=Camera(MATRIX * [[0.5], [0.5], [1]])),
            "principal point is at 122, 88",
        ),
        (
            lambda: replace(frame(MOVED), camera=Camera(MATRIX * [[2], [2], [1]])),
            "principal point is at 486, 352",
        ),
        (lambda: replace(frame(MOVED), camera=None), "the camera has no calibration"),
        (lambda: replace(frame(MOVED), pose=np.eye(4)), "the motion had not confirmed the depth scale"),
        (lambda: frame(MOVED, sensor=None), "no depth, right image or odometry"),
        (lambda: frame(MOVED, seed=10), "too few keypoints agree"),
    ],
)
def test_a_loop_without_a_metric_pose_says_why(make, cause):
    constraint, said = loop(make())
    assert not metric([constraint]) and said.startswith("1 loop has no metric pose: ") and cause in said


def test_the_check_can_be_turned_off():
    query = replace(frame(MOVED), pose=np.eye(4), camera=Camera(MATRIX, body_from_camera=MOUNT))
    assert loop(query, check_calibration=False)[0].body_from_camera is not None
    assert "metric.enabled is false" in loop(query, enabled=False)[1]


def test_the_detector_withholds_and_explains(euroc):
    frames, camera = euroc[0][:40], euroc[0][0].camera
    with LoopDetector.from_preset("fast") as detector:
        loops = [
            detector.process(one.image, one.stamp, pose=3 * where[:3, 3], right=one.right, camera=camera).loop
            for one, where in zip(frames, euroc[1], strict=False)
        ]
        assert any(loops) and not metric([one.constraint for one in loops if one])
        assert "times as far as the stereo baseline" in " ".join(detector.notes)


@pytest.mark.parametrize("factor", [1, 2])
def test_the_first_places_learn_what_the_motion_shows_later(factor):
    (frames, cameras), site = walk(), Site()
    camera, query = replace(frames[0].camera, body_from_camera=MOUNT), replace(frames[1], depth=None)
    posed = [
        replace(one, pose=where, camera=camera)
        for one, where in zip(in_units(frames, factor), odometry(cameras), strict=True)
    ]
    first = site.add(posed[0])
    assert not metric([site.poses.measure(query, first).constraint])
    for one in posed[1:]:
        site.add(one)
    assert len(metric([site.poses.measure(query, first).constraint])) == (factor == 1)
