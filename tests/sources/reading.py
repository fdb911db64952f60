"""What the tests of sources share."""

import numpy as np
from scipy.spatial.transform import Rotation

from vpr.config.source import SourceSettings
from vpr.sources.opening import open_source


def read(path, poses=None, **settings):
    """All frames, and the finished source."""
    with open_source(path, SourceSettings(**settings), poses) as source:
        return list(source), source


def notes(source):
    return "\n".join(source.notes)


def picture(seed, shape=(48, 64)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def matrix(vector):
    pose = np.eye(4)
    pose[:3, 3] = vector[:3]
    if len(vector) == 7:
        pose[:3, :3] = Rotation.from_quat(vector[3:]).as_matrix()
    return pose


def turned(x, y, z, *rotation_vector):
    return (x, y, z, *Rotation.from_rotvec(rotation_vector).as_quat())
