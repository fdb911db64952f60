"""Metric poses from one camera and drifting odometry."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from tests.matching.room import PINHOLE, ROOM, WALL, error, frame, metres_and_degrees, pose
from tests.matching.support import Site, drifted, estimate, has_scale, inv
from vpr import Frame

MOUNT = pose((0.3, 0.1, 0.5), (-69.282, 69.282, -69.282))
QUERY = pose((0.3, -0.15, 0.35), (2, -7, 3))
PATHS = {
    "swaying": [pose((0.2 * i, 0.03 * (i % 2), 0.05 * i), (i % 3, 5 * (i % 2), 0)) for i in range(-4, 5)],
    "ahead": [pose((0, 0, 0.25 * i)) for i in range(-4, 5)],
    "turning": [pose(degrees=(0, 7 * i, 0)) for i in range(-4, 5)],
}


@cache
def picture(path, index, walls=ROOM):
    return frame(QUERY if path is None else PATHS[path][index], sensor=None, walls=walls)


def mapped(path, walls=ROOM, stated=MOUNT, drift=0.02, seed=0, form=lambda body: body, site=None):
    """The middle place is at the origin."""
    site, camera = site or Site(), replace(PINHOLE, body_from_camera=stated)
    bodies = drifted(np.array(PATHS[path]) @ inv(MOUNT), drift, seed=seed)
    frames = (
        replace(picture(path, i, walls), pose=form(body), camera=camera) for i, body in enumerate(bodies)
    )
    return site, list(map(site.add, frames))[4]


def loop(site, place, walls=ROOM):
    query = replace(picture(None, 0, walls), camera=replace(PINHOLE, body_from_camera=MOUNT))
    return site.poses.measure(query, place).constraint


def surprise(edge, truth):
    return error(edge, truth) @ edge.information @ error(edge, truth)


@pytest.mark.parametrize(
    ("path", "walls"), [("swaying", ROOM), ("ahead", ROOM), ("swaying", WALL), ("ahead", WALL)]
)
def test_neighbouring_keyframes_give_the_scale(path, walls):
    constraint = loop(*mapped(path, walls), walls)
    metres, degrees = metres_and_degrees(constraint, QUERY)
    assert metres < 0.05 and degrees < 0.5 and surprise(constraint, QUERY) < 16.8
    assert surprise(constraint.body, MOUNT @ QUERY @ inv(MOUNT)) < 16.8


def test_the_covariance_carries_the_odometrys_error():
    truth, spreads = pose((0.1, 0, 1.3)), []
    query = frame(truth, sensor=None)
    for seed in range(8):
        site, place = mapped("ahead", seed=seed)
        found = site.poses.measure(query, place).constraint
        spreads.append((error(found, truth)[2], np.sqrt(inv(found.information)[2, 2])))
    errors, sigmas = np.transpose(spreads)
    assert 0.3 < np.sqrt(np.mean((errors / sigmas) ** 2)) < 1.3
    assert sigmas.min() > 1.1 * np.sqrt(inv(estimate(query, frame(pose())).information)[2, 2])


@pytest.mark.parametrize("seed", range(3))
def test_turning_on_the_spot_gives_no_scale(seed):
    assert not has_scale(loop(*mapped("turning", seed=seed)))


@pytest.mark.parametrize(
    ("stated", "form"), [(None, np.array), (MOUNT, lambda body: body[:3, 3])], ids=["no mount", "positions"]
)
def test_lengths_alone_give_a_pose_between_the_cameras(stated, form):
    constraint = loop(*mapped("ahead", stated=stated, form=form))
    assert constraint.has_scale and constraint.body is None and surprise(constraint, QUERY) < 16.8


@pytest.mark.parametrize("stated", [MOUNT @ pose(degrees=(0, 40, 0)), pose(degrees=(0, 0, 90))])
def test_a_wrong_mount_gives_no_wrong_pose(stated):
    constraint = loop(*mapped("swaying", stated=stated))
    assert not has_scale(constraint) or (constraint.body is None and surprise(constraint, QUERY) < 16.8)


def test_positions_as_rough_as_gps_give_no_scale():
    for seed in range(6):
        noise = iter(np.random.default_rng(seed).normal(0, 0.7, (9, 3)))
        assert not has_scale(loop(*mapped("swaying", form=lambda body: body[:3, 3] + next(noise))))  # noqa: B023


def test_the_querys_own_keyframes_serve_a_map_without_poses():
    site = Site()
    place = site.add(picture(None, 0), recording="photos")
    mapped("swaying", site=site)
    camera = replace(PINHOLE, body_from_camera=MOUNT)
    body = (
        site.database.last("test").pose @ MOUNT @ inv(PATHS["swaying"][8]) @ PATHS["swaying"][6] @ inv(MOUNT)
    )
    constraint = site.loop(replace(picture("swaying", 6), pose=body, camera=camera), place)
    assert constraint.has_scale and surprise(constraint, inv(QUERY) @ PATHS["swaying"][6]) < 16.8


def test_the_cameras_of_a_rig_keep_their_own_neighbours_and_mounts():
    site, places, rear = Site(), [], pose(degrees=(0, 0, 180)) @ MOUNT
    blank = replace(picture("turning", 0), sensor="rear", camera=replace(PINHOLE, body_from_camera=rear))
    front = replace(PINHOLE, body_from_camera=MOUNT)
    for i, body in enumerate(drifted(np.array(PATHS["swaying"]) @ inv(MOUNT))):
        places.append(site.add(replace(picture("swaying", i), pose=body, camera=front, sensor="front")))
        for _ in range(3):
            site.add(replace(blank, image=np.zeros_like(blank.image), pose=body))
    constraint = site.poses.measure(replace(blank, image=picture(None, 0).image), places[4]).constraint
    assert surprise(constraint.body, MOUNT @ QUERY @ inv(rear)) < 16.8


def test_a_real_flight(euroc):
    frames, truth = euroc
    site, places, errors = Site(), [], []
    camera = replace(frames[0].camera, right=None, body_from_camera=MOUNT)
    for i, body in enumerate(drifted(np.array(truth[:70]) @ inv(MOUNT), seed=7)):
        site.poses.observe(one := replace(frames[i], right=None, pose=body, camera=camera))
        for j in range(i % 4, i - 15, 4):
            constraint = site.poses.measure(one, places[j]).constraint
            if constraint and constraint.has_scale:
                real = inv(truth[j]) @ truth[i]
                errors.append((*metres_and_degrees(constraint, real), surprise(constraint, real)))
        places.append(site.add(one, observed=True))
    metres, degrees, surprises = np.transpose(errors)
    assert len(errors) >= 40 and np.median(metres) < 0.06 and np.median(degrees) < 0.6
    assert metres.max() < 0.4 and degrees.max() < 5
    assert 2 < np.median(surprises) < 9 and np.mean(surprises < 16.8) > 0.9  # Chi-squared of six, at 99%.


def test_real_frames_in_a_simulated_night_get_honest_poses(euroc):
    (frames, truth), site, random = euroc, Site(), np.random.default_rng(0)
    camera = replace(frames[0].camera, right=None, body_from_camera=np.eye(4))
    places = [
        site.add(replace(frames[i], right=None, pose=body, camera=camera))
        for i, body in enumerate(drifted(truth[:40]))
    ]
    found = []
    for i in range(2, 40):
        lamps = np.exp(cv2.resize(random.normal(size=(5, 6)), (752, 480), interpolation=cv2.INTER_CUBIC))
        photons = random.poisson(cv2.GaussianBlur(25 * lamps * (frames[i].image / 255) ** 2.2, (0, 0), 2))
        night = Frame((255 * (photons / 200).clip(0, 1) ** 0.55).astype(np.uint8), camera=camera)
        if has_scale(constraint := site.poses.measure(night, places[i - 2]).constraint):
            found.append(surprise(constraint, inv(truth[i - 2]) @ truth[i]))
    assert len(found) >= 22 and np.mean(np.less(found, 16.8)) > 0.9
