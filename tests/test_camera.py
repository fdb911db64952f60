import numpy as np
import pytest

from vpr import Camera, VprError

MATRIX = [[300, 0, 160], [0, 300, 120], [0, 0, 1]]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"matrix": np.zeros((3, 3))}, "calibrate the camera"),
        ({"matrix": [300, 300, 160, 120]}, "3x3"),
        ({"matrix": np.transpose(MATRIX)}, "transposed"),
        ({"model": "equirect"}, "choose among pinhole"),
        ({"model": "fisheye", "distortion": [0.1] * 5}, "at most 4"),
        ({"distortion": [np.nan] * 4}, "finite"),
        ({"right": np.eye(3)}, "pass a vpr.Camera"),
        ({"body_from_camera": np.zeros((4, 4))}, "body_from_camera.*no rotation"),
        ({"left_from_right": 0.11}, "left_from_right.*4x4"),
    ],
)
def test_a_camera_checks_itself(fields, complaint):
    with pytest.raises(VprError, match=complaint):
        Camera(**{"matrix": MATRIX} | fields)


def test_a_camera_keeps_copies():
    matrix, distortion, mount = np.array(MATRIX, float), np.zeros((1, 5)), np.eye(4)
    camera = Camera(matrix, distortion, body_from_camera=mount, left_from_right=[0.1, 0, 0])
    matrix[:] = distortion[:] = mount[:] = 7
    assert camera.matrix.tolist() == MATRIX and camera.distortion.tolist() == [0] * 5
    assert (camera.body_from_camera == np.eye(4)).all() and camera.left_from_right[0, 3] == 0.1
