"""Geometry on pairs of the test's own choosing, without the detector's decisions."""

import math
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from tests.matching.room import pose
from vpr import Encoder, Settings
from vpr.config.metric import MetricSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.loops.poses import Poses

inv = np.linalg.inv


@cache
def encoder():
    found = Encoder.from_preset("fast")
    return found, found.describe(np.eye(99, dtype=np.uint8) * 255)


class Site:
    def __init__(self, **overrides):
        self.database = PlaceDatabase(Settings().database, encoder()[0])
        self.poses, self._travelled, self._last = Poses(self.database, MetricSettings(**overrides)), 0.0, None

    def add(self, frame, observed=False, recording="test"):
        if not observed:
            self.poses.observe(frame)
        if frame.pose is not None:
            self._travelled += 0 if self._last is None else math.dist(frame.pose[:3, 3], self._last)
            self._last = frame.pose[:3, 3]
        place = Place(len(self.database), recording, pose=frame.pose, travelled=self._travelled)
        place = self.database.add(place, encoder()[1], self.poses.attachments(frame))
        self.poses.keep(frame, place)
        return place

    def loop(self, frame, place):
        self.poses.observe(frame)
        constraint = self.poses.measure(frame, place).constraint
        self.poses.count_loop(frame, constraint)
        return constraint

    @property
    def said(self):
        return " ".join(self.poses.notes)


def measure(query, place, **overrides):
    site = Site(**overrides)
    return site.poses.measure(query, site.add(place))


def estimate(query, place, **overrides):
    return measure(query, place, **overrides).constraint


def drifted(bodies, drift=0.02, turning=1.0, seed=0):
    """With a random walk of `drift` metres and radians per root metre or radian."""
    random, bodies = np.random.default_rng(seed), np.array(bodies)
    poses = [bodies[0]]
    for step in inv(bodies[:-1]) @ bodies[1:]:
        turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
        slip, twist = random.normal(0, drift * np.sqrt(sum(map(np.linalg.norm, (step[:3, 3], turn)))), (2, 3))
        poses.append(poses[-1] @ pose(step[:3, 3] + slip, np.degrees(turning * turn + twist)))
    return poses


def has_scale(constraint):
    return bool(constraint and constraint.has_scale)
