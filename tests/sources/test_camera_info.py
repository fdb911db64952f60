import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bags import Messages
from vpr.errors import VprError
from vpr.sources.camera_info import CameraInfo, stereo_pose

make = Messages()


def info(shape=(480, 640), focal=500, **values):
    return CameraInfo.of(make.camera_info(1, shape, focal, **values))


def region(x, y, width, height):
    return make.make("sensor_msgs/RegionOfInterest", x_offset=x, y_offset=y, width=width, height=height)


def test_camera_info_follows_the_image():
    projection = np.array([400.0, 0, 320, 0, 0, 400, 240, 0, 0, 0, 1, 0])
    fisheye = info(d=np.array([0.1, 0, 0, 0]), distortion_model="equidistant", p=projection)
    half = fisheye.fitted((240, 320))
    np.testing.assert_allclose(half.matrix, [[250, 0, 159.5], [0, 250, 119.5], [0, 0, 1]])
    assert (half.model, half.distortion[0]) == ("fisheye", 0.1)
    rectified = fisheye.fitted((480, 640), rectified=True)
    assert (rectified.matrix[0, 0], rectified.model, rectified.distortion.any()) == (400, "pinhole", False)
    with pytest.raises(VprError, match="for 640x480 images, not 640x360"):
        fisheye.fitted((360, 640))
    with pytest.raises(VprError, match="uncalibrated"):
        info(focal=0)


@given(st.integers(0, 300), st.integers(0, 200), st.sampled_from([1, 2, 4]), st.sampled_from([1, 2]))
def test_a_point_is_where_cropping_and_binning_put_it(x, y, across, down):
    sensor = np.zeros((480, 640), np.float32)
    sensor[220:236, 310:326] = 1  # Its middle is 2 left of and 12 above the principal point.
    image = sensor[y : y + 280, x : x + 340].reshape(280 // down, down, -1, across).mean(axis=(1, 3))
    moments = cv2.moments(image)
    camera = info(roi=region(x, y, 340, 280), binning_x=across, binning_y=down).fitted(image.shape)
    expected = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], 1
    assert camera.matrix @ (-2 / 500, -12 / 500, 1) == pytest.approx(expected) and camera.cropped


@pytest.mark.parametrize(
    "stated",
    [
        {"width": 2560, "height": 1920, "binning_x": 4, "binning_y": 4},
        {"width": 1280, "height": 960},
        {"width": 1920, "height": 1080, "roi": region(640, 300, 640, 480)},
        {"k": np.array([1000, 0, 639.5, 0, 1000, 479.5, 0, 0, 1]), "binning_x": 2, "binning_y": 2},
    ],
    ids=["matrix binned", "matrix resized", "matrix cropped", "size binned"],
)
def test_a_driver_that_changes_only_the_matrix_or_only_the_size(stated):
    said = []
    np.testing.assert_allclose(
        info(**stated).fitted((480, 640), note=said.append).matrix, info().camera.matrix
    )
    assert "does not fit its principal point" in said[0]


@pytest.mark.parametrize(
    ("name", "stated", "model", "distortion"),
    [
        ("fov", [0.9], "fov", [0.9]),
        ("double_sphere", [-0.2, 0.6, 0, 0, 0], "double_sphere", [-0.2, 0.6]),
        ("omni", [1.7, -0.1, 0.2, 0.001, 0.002], "omni", [1.7, -0.1, 0.2, 0.001, 0.002]),
        ("MEI", [-0.1, 0.2, 0.001, 0.002, 1.7], "omni", [1.7, -0.1, 0.2, 0.001, 0.002]),
        ("Kannala Brandt4", [0.1, 0.2, 0.3, 0.4, 0], "fisheye", [0.1, 0.2, 0.3, 0.4]),
        ("Inverse Brown Conrady", [0.1, 0, 0, 0, 0], "pinhole", [0.1, 0, 0, 0, 0]),
        ("unheard of", [0] * 5, "pinhole", [0] * 5),
    ],
)
def test_distortion_models(name, stated, model, distortion):
    camera = info(distortion_model=name, d=np.array(stated, float)).camera
    assert (camera.model, camera.distortion.tolist()) == (model, distortion)


@pytest.mark.parametrize(("name", "complaint"), [("scaramuzza", "is unknown"), ("omni", "needs xi")])
def test_no_other_model_is_taken_for_a_pinhole(name, complaint):
    with pytest.raises(VprError, match=complaint):
        info(distortion_model=name, d=np.array([0.1, 0, 0, 0]))


def test_the_stereo_pose_is_recovered_from_opencvs_rectification():
    turn, shift = cv2.Rodrigues(np.array([0.02, -0.05, 0.01]))[0], np.array([[-0.12], [0.004], [0.01]])
    matrix = info().camera.matrix
    r1, r2, p1, p2, *_ = cv2.stereoRectify(matrix, np.zeros(5), matrix, np.zeros(5), (640, 480), turn, shift)
    pose = stereo_pose(*(info(r=r.ravel(), p=p.ravel()) for r, p in ((r1, p1), (r2, p2))), rectified=False)
    np.testing.assert_allclose(np.linalg.inv(pose)[:3], np.hstack([turn, shift]), atol=1e-9)
