"""Real images of EuRoC V1_01 from one camera, with motion capture plus simulated drift as the odometry."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.graph.support import aligned_error, drifted, pose
from tests.matching.conftest import motion_capture
from vpr import LoopDetector
from vpr.config.source import SourceSettings
from vpr.sources.opening import open_source

SURE = np.diag([1e4] * 3 + [1e5] * 3)


@pytest.fixture(scope="module")
def room(data, tmp_path_factory):
    with open_source(folder := data / "euroc_v1_01_sparse", SourceSettings()) as source:
        frames = list(source)
    truth = np.array(motion_capture(folder, frames)) @ np.linalg.inv(frames[0].camera.body_from_camera)
    odometry, path = drifted(truth, 0.02, 1.1), tmp_path_factory.mktemp("room") / "room.map"
    with LoopDetector.from_preset(map_path=path) as detector:
        for frame, reading in zip(frames, odometry, strict=True):
            detector.process_frame(replace(frame, pose=reading, right=None))
        kept = [place.id for place in detector.database]
    return path, truth[kept], odometry[kept], detector.graph.settled.poses


def test_one_camera_removes_the_drift(room):
    _, truth, odometry, poses = room
    assert aligned_error(poses, truth) < 0.07 < 0.2 < aligned_error(odometry, truth)


@pytest.mark.parametrize("seed", range(12))
def test_a_false_loop_moves_no_pose_by_5_cm(room, tmp_path, seed):
    path, truth, _, before = room
    other, key = np.sort(np.random.default_rng(seed).choice(len(truth), 2, replace=False)).tolist()
    edge = pose(1) @ np.linalg.solve(truth[other], truth[key]) if seed % 2 else np.eye(4)
    with LoopDetector.from_preset(map_path=shutil.copy(path, tmp_path)) as detector:
        detector.graph.add_loop(key, other, edge, SURE)
        after = detector.graph.settle().poses
        assert (key, other) in [link[:2] for link in detector.graph.links() if not link.accepted]
    assert np.linalg.norm((after - before)[:, :3, 3], axis=1).max() < 0.05
