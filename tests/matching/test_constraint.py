import numpy as np

from tests.matching.room import MOVED, error, pose
from vpr.matching.constraint import Constraint


def test_an_edge_between_bodies_weighs_an_error_as_the_one_between_cameras_does():
    random = np.random.default_rng(0)
    root, front, rear = random.normal(size=(6, 6)), pose((1, 0, 2), (9, 80, 0)), pose((-1, 3, 0), (70, 0, 40))
    cameras = Constraint(MOVED, True, 50, root @ root.T, front, rear)
    for offset in random.normal(0, 1e-5, (8, 6)):
        truth = MOVED @ pose(offset[:3], np.degrees(offset[3:]))
        moved = error(cameras.body, rear @ truth @ np.linalg.inv(front))
        expected = offset @ cameras.information @ offset
        np.testing.assert_allclose(moved @ cameras.body.information @ moved, expected, rtol=1e-3)
    assert cameras.mounted(front, None).body is None and cameras.mounted(None, rear).body is None
