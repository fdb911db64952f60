"""Simulated drives, whose true poses are known, fed straight into a graph."""

import numpy as np
from scipy.spatial.transform import Rotation

from tests.database.support import open_database, unit_rows
from vpr.config.graph import GraphSettings
from vpr.database.place import Place
from vpr.encoding.description import Description
from vpr.graph.graph import PoseGraph

LOOP_SIGMAS = np.array([0.02, 0.01, 0.03, 0.003, 0.002, 0.004])
INFORMATION = np.diag(LOOP_SIGMAS**-2)
DESCRIPTION = Description(unit_rows(0), None)


def poses_of(shifts, turns):
    poses = np.tile(np.eye(4), (len(shifts), 1, 1))
    poses[:, :3, 3], poses[:, :3, :3] = shifts, Rotation.from_rotvec(turns).as_matrix()
    return poses


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0):
    return poses_of([[x, y, z]], [[0, 0, yaw]])[0]


def circuit(lap, count, start=0, spacing=1.0):
    """Keyframes around a gently rolling ring of `lap` of them, never twice on quite the same line."""
    steps = np.arange(start, start + count)
    angles = 2 * np.pi * steps / lap
    radii = spacing * (lap / (2 * np.pi) + 0.3 * np.sin(0.21 * steps))
    shifts = np.column_stack([radii * np.sin(angles), -radii * np.cos(angles), 0.3 * np.sin(3 * angles)])
    return poses_of(shifts, np.outer(angles, [0, 0, 1]))


def drifted(truth, metres=0.03, degrees=0.5, seed=0, bias=0.0):
    """`bias` is in degrees of heading a metre."""
    steps = np.linalg.inv(truth[:-1]) @ truth[1:]
    moved = np.linalg.norm(steps[:, :3, 3], axis=1) + Rotation.from_matrix(steps[:, :3, :3]).magnitude()
    noise = np.random.default_rng(seed).normal(size=(2, len(steps), 3)) * np.sqrt(moved)[:, None]
    turns = np.radians(degrees * noise[1] + np.outer(moved, [0, 0, bias]))
    odometry = [truth[0]]
    for step in steps @ poses_of(metres * noise[0], turns):
        odometry.append(odometry[-1] @ step)
    return np.array(odometry)


def measured(match, query, rng):
    noise = rng.normal(size=6) * LOOP_SIGMAS
    return np.linalg.inv(match) @ query @ poses_of([noise[:3]], [noise[3:]])[0]


def error(found, truth):
    return np.sqrt(np.mean(np.sum(np.square(found[:, :3, 3] - truth[:, :3, 3]), axis=1)))


def aligned_error(found, truth):
    ours, theirs = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (found, truth))
    return Rotation.align_vectors(theirs, ours)[1] / np.sqrt(len(found))


class Site:
    """A database with its graph. `places` and `truth` list every keyframe that was driven."""

    def __init__(self, path=None, read_only=False, settings=None, **database):
        self.database = open_database(path, read_only=read_only, **database)
        self.motions = []
        self.graph = PoseGraph(self.database, settings or GraphSettings())
        self.places, self.truth, self._rng = list(self.database), [], np.random.default_rng(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.graph.close()
        self.database.close()

    def drive(
        self, truth, odometry, match=lambda index: None, recording="drive", fixes=None, breaks=(), starts=True
    ):
        """`match` gives the earlier keyframe, among all so far, that one closes a loop with."""
        for step, (true, reading) in enumerate(zip(truth, odometry, strict=True)):
            index = len(self.places)
            other, gps = match(index), fixes and fixes[step]
            other = other if other is not None and self.places[other].key in self.database else None
            place = Place(index, recording, float(index), reading, gps, travelled=0.0, progress=float(index))
            place = self.database.add(
                place, DESCRIPTION, {}, None if other is None else self.places[other].key
            )
            self.motions.append(
                self.graph.add_keyframe(place, starts and step == 0, index in breaks)["motion"]
            )
            self.places.append(place)
            self.truth.append(true)
            if other is not None:
                self.loop(index, other)
        return self

    def loop(self, index, other, offset=None):
        edge = measured(self.truth[other], self.truth[index], self._rng)
        edge = edge if offset is None else offset @ edge
        self.graph.add_loop(self.places[index], self.places[other], edge, INFORMATION)

    def poses(self, settle=True):
        if settle:
            self.graph.settle()
        return np.array([self.graph.pose_of(place) for place in self.places if place.key in self.database])

    def held_back(self):
        return {(link.key, link.other) for link in self.graph.links() if not link.accepted}


def lap_before(lap):
    return lambda index: index - lap if index >= lap else None
