import math
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vpr import Camera, Frame, GpsFix, VprError
from vpr.geometry import as_pose, camera_matrix

IMAGE = np.zeros((240, 320), np.uint8)
MATRIX = camera_matrix(300, 300, 160, 120)
MOVED = as_pose([1, 2, 3, 0, 0, 0.6, 0.8])


def stereo(right_matrix):
    return Camera(MATRIX, right=Camera(right_matrix), left_from_right=as_pose([0.1, 0, 0]))


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"image": None}, "NoneType"),
        ({"image": IMAGE / 255}, "float64"),
        ({"stamp": math.nan}, "finite"),
        ({"stamp": "noon"}, "seconds"),
        ({"id": 1.5}, "int or a str"),
        ({"pose": MOVED.T}, "transpose"),
        ({"pose": np.diag([1, 1, -1, 1])}, "right-handed"),
        ({"pose": np.diag([2, 2, 2, 1])}, "no rotation"),
        ({"pose": [0, None, 0]}, "NaN"),
        ({"gps": (151.0, -27.0)}, "degrees"),
        ({"depth": np.ones((240, 320), np.uint16)}, "millimetres"),
        ({"depth": np.ones((240, 320, 3))}, "one channel"),
        ({"depth": np.ones((320, 240))}, "register"),
        ({"depth": np.ones(320)}, "shape"),
        ({"depth": [[1.0], [1.0, 2.0]]}, "list"),
        ({"right": "right.png"}, "right image"),
        ({"right": IMAGE[::2, ::2]}, "one size"),
        ({"right": IMAGE[::2, ::2], "camera": stereo(MATRIX)}, "one size"),
        ({"camera": MATRIX.T}, "transposed"),
    ],
)
def test_a_bad_field_is_refused_with_its_cause(field, cause):
    with pytest.raises(VprError, match=cause):
        Frame(**{"image": IMAGE, **field})


def test_fields_come_to_one_form_and_share_no_small_buffer():
    pose, matrix = MOVED.copy(), MATRIX.copy()
    frame = Frame(IMAGE, np.float32(2), np.int64(7), pose, [51, 1, None], np.ones((60, 80, 1)), camera=matrix)
    pose[:], matrix[:] = 0, 0
    assert (type(frame.stamp), type(frame.id), frame.stamp, frame.id) == (float, int, 2, 7)
    assert (frame.pose == MOVED).all() and (frame.camera.matrix == MATRIX).all()
    assert (frame.gps.latitude, frame.depth.shape, frame.depth.dtype) == (51, (60, 80), np.float32)


def test_a_second_camera_may_have_a_size_of_its_own():
    frame = Frame(IMAGE, right=IMAGE[::2, ::2], camera=stereo(camera_matrix(150, 150, 80, 60)))
    assert frame.right.shape == (120, 160)


def test_what_a_fix_does_not_know_is_nan():
    np.testing.assert_equal(astuple(GpsFix(51, 1, None, -1, None)), (51, 1, *[math.nan] * 3))
    for numbers in ((None, 1), (51, "east"), (51, 1, [2, 3])):
        with pytest.raises(VprError):
            GpsFix(*numbers)


@given(st.integers(0, 2**32 - 1))
def test_every_form_of_a_pose_gives_scipys_matrix(seed):
    numbers = np.random.default_rng(seed).normal(size=7)
    expected = np.eye(4)
    expected[:3, :3], expected[:3, 3] = Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3]
    for form in (numbers, expected, expected[:3].tolist(), np.asfortranarray(expected, np.float32)):
        np.testing.assert_allclose(Frame(IMAGE, pose=form).pose, expected, atol=1e-6)
