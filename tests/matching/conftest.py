import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.matching.room import pose
from vpr.config.source import SourceSettings
from vpr.sources.opening import open_source


def motion_capture(folder, frames):
    """The camera's true pose at each frame."""
    table = np.loadtxt(folder / "groundtruth.txt")
    rows = (table[np.abs(table[:, 0] - one.stamp).argmin()] for one in frames)
    bodies = (pose(row[1:4], Rotation.from_quat(row[4:]).as_rotvec(degrees=True)) for row in rows)
    return [body @ frames[0].camera.body_from_camera for body in bodies]


@pytest.fixture(scope="package")
def euroc(data):
    with open_source(data / "euroc_v1_01_sparse", SourceSettings()) as source:
        frames = list(source)
    return frames, motion_capture(data / "euroc_v1_01_sparse", frames)
