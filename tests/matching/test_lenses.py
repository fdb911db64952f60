import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.matching.room import MOVED, frame, metres_and_degrees, pose, unproject
from tests.matching.support import estimate
from vpr import Camera, VprError
from vpr.geometry import camera_matrix
from vpr.matching.lenses import project

WIDE = [
    Camera(camera_matrix(focal, focal + 1, 243, 176), coefficients, model)
    for model, focal, coefficients in [
        ("omni", 700, [1.7, -0.05, 0.02, 0.001, -0.001]),
        ("double_sphere", 200, [-0.2, 0.59]),
        ("eucm", 250, [0.62, 1.05]),
        ("fov", 240, [0.93]),
    ]
]
RAYS = np.column_stack([np.random.default_rng(0).uniform(-0.8, 0.8, (50, 2)), np.ones(50)])


@given(st.lists(st.floats(-0.1, 0.1), min_size=14, max_size=14))
def test_opencvs_models_agree_with_opencv(coefficients):
    still, given = (np.zeros(3), np.zeros(3), np.eye(3)), np.array(coefficients)
    pinhole = cv2.projectPoints(RAYS, *still, given)[0][:, 0]
    fisheye = cv2.fisheye.projectPoints(RAYS[:, None], *still, given[:4])[0][:, 0]
    np.testing.assert_allclose(project("pinhole", coefficients, 3 * RAYS), pinhole, atol=1e-9)
    np.testing.assert_allclose(project("fisheye", coefficients[:4], 3 * RAYS), fisheye, atol=1e-9)


@pytest.mark.parametrize("camera", WIDE, ids=lambda camera: camera.model)
def test_a_wide_lens_gives_the_pose(camera):
    pixels = project(camera.model, camera.distortion, RAYS) @ camera.matrix[:2, :2] + camera.matrix[:2, 2]
    np.testing.assert_allclose(unproject(camera, pixels[:, None]), RAYS[:, :2], atol=1e-6)
    place = frame(pose(), camera, None)
    for sensor in ("depth", pose((0.15, 0.01, 0), (1, -2, 1))):
        metres, degrees = metres_and_degrees(estimate(frame(MOVED, camera, sensor), place), MOVED)
        assert metres < 0.02 and degrees < 0.3


def test_coefficients_in_the_wrong_order_are_refused():
    with pytest.raises(VprError, match="check their order"):
        Camera(np.eye(3), [0.59, -0.2], "double_sphere")
