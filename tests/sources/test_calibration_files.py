"""One rig, as each tool writes it."""

import cv2
import numpy as np
import pytest

from tests.sources.reading import matrix, notes, picture, read, turned
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.sources.calibration import Calibration

MATRIX = np.array([[100, 0, 31.5], [0, 101, 23.5], [0, 0, 1]])
MOUNT, STEREO = (
    matrix(turned(0.1, 0.2, 0.3, 0.4, 0.5, 0.6)),
    matrix(turned(0.11, 0.001, 0.002, 0.01, 0.02, 0)),
)
RADTAN = [0.1, 0.02, 0.003, 0.004]


def opencv(values):
    """As cv::FileStorage's users type it."""
    rows, columns = np.atleast_2d(values).shape
    data = np.ravel(values).tolist()
    return f"!!opencv-matrix\n   rows: {rows}\n   cols: {columns}\n   dt: d\n   data:{data}\n"


def lines(prefix, names, values):
    return "".join(f"{prefix}{name}: {value}\n" for name, value in zip(names.split(), values, strict=True))


def kalibr(model="pinhole", own=(), lens="radtan", distortion=RADTAN, name="cam0", **more):
    fields = {"camera_model": model, "intrinsics": [*own, 100, 101, 31.5, 23.5], "distortion_model": lens}
    fields |= {"distortion_coeffs": distortion, "resolution": [64, 48], **more}
    return f"{name}:\n" + lines("  ", " ".join(fields), fields.values())


def vins(model, projection, values, rest=""):
    head = f"%YAML:1.0\n---\nmodel_type: {model}\nimage_width: 64\nimage_height: 48\n"
    return f"{head}{rest}projection_parameters:\n" + lines("   ", projection, values)


def orb(prefix, names="k1 k2 p1 p2"):
    return lines(prefix, f"fx fy cx cy {names}", [100, 101, 31.5, 23.5, *RADTAN])


DISTORTION = "distortion_parameters:\n" + lines("   ", "k1 k2 p1 p2", RADTAN)
VINS = vins("PINHOLE", "fx fy cx cy", [100, 101, 31.5, 23.5], DISTORTION)
MEI = vins(
    "MEI", "gamma1 gamma2 u0 v0", [100, 101, 31.5, 23.5], DISTORTION + "mirror_parameters:\n   xi: 1.5\n"
)
ORB = "%YAML:1.0\n\nViewer.PointSize:2\t\nCamera.width: 64\nCamera.height: 48\n"
OPENCV = f"%YAML:1.0\n---\nimage_width: 64\nimage_height: 48\ncamera_matrix: {opencv(MATRIX)}"
OPENCV += f"distortion_coefficients: {opencv(RADTAN)}"
ECHOED = f"""height: 200\nwidth: 300\ndistortion_model: "plumb_bob"\nD: {RADTAN}
K: [200, 0, 143.5, 0, 202, 97.5, 0, 0, 1]\nbinning_x: 2\nbinning_y: 2
roi:\n  x_offset: 80\n  y_offset: 50\n  height: 96\n  width: 128\n  do_rectify: False\n---\n"""


@pytest.fixture
def camera_in(tmp_path):
    def load(text, topic="", **files):
        for name, content in {"main": text, **files}.items():
            (tmp_path / f"{name}.yaml").write_text(content)
        calibration = Calibration(SourceSettings(calibration=tmp_path / "main.yaml"))
        calibration.choose(topic)
        return calibration.camera_for(picture(0), picture(1), None)

    return load


SINGLE = {
    "kalibr fov": (kalibr(lens="fov", distortion=[0.9]), "fov", [0.9]),
    "kalibr omni": (kalibr("omni", [1.5]), "omni", [1.5, *RADTAN]),
    "kalibr omni alone": (kalibr("omni", [1.5], "none", []), "omni", [1.5]),
    "kalibr ds": (kalibr("ds", [-0.2, 0.6], "none", []), "double_sphere", [-0.2, 0.6]),
    "kalibr eucm": (kalibr("eucm", [0.6, 1.1], "none", []), "eucm", [0.6, 1.1]),
    "opencv": (OPENCV + "fisheye_model: 0\n", "pinhole", RADTAN),
    "opencv fisheye": (OPENCV + "fisheye_model: 1\n", "fisheye", RADTAN),
    "opencv omnidir": (OPENCV + "xi: 1.5\n", "omni", [1.5, *RADTAN]),
    "ros double sphere": (
        OPENCV.replace(opencv(RADTAN), "[-0.2, 0.6]\ndistortion_model: double_sphere"),
        "double_sphere",
        [-0.2, 0.6],
    ),
    "echoed, binned and cropped": (3 * ECHOED, "pinhole", RADTAN),
    "vins": (VINS, "pinhole", RADTAN),
    "vins mei": (MEI, "omni", [1.5, *RADTAN]),
    "vins fisheye": (
        vins("KANNALA_BRANDT", "mu mv u0 v0 k2 k3 k4 k5", [100, 101, 31.5, 23.5, *RADTAN]),
        "fisheye",
        RADTAN,
    ),
    "orb-slam2, no size": (orb("Camera.") + "Camera.k3: 0.5\n", "pinhole", [*RADTAN, 0.5]),
    "orb-slam2 rgb-d": (ORB + orb("Camera.") + "Camera.bf: 40\nDepthMapFactor: 1000\n", "pinhole", RADTAN),
    "orb-slam3 fisheye": (
        ORB + 'Camera.type: "KannalaBrandt8"\n' + orb("Camera1.", "k1 k2 k3 k4"),
        "fisheye",
        RADTAN,
    ),
}


@pytest.mark.parametrize("name", SINGLE)
def test_one_camera(camera_in, name):
    text, model, distortion = SINGLE[name]
    camera = camera_in(text)
    np.testing.assert_allclose(camera.matrix, MATRIX)
    assert (camera.model, np.trim_zeros(camera.distortion, "b").tolist(), camera.right) == (
        model,
        distortion,
        None,
    )


inv = np.linalg.inv
PAIRS = {
    "kalibr": kalibr(T_cam_imu=inv(MOUNT).tolist()) + kalibr(name="cam1", T_cn_cnm1=inv(STEREO).tolist()),
    "openvins": kalibr(T_imu_cam=MOUNT.tolist()) + kalibr(name="cam1", T_imu_cam=(MOUNT @ STEREO).tolist()),
    "vins-fusion": '%YAML:1.0\nnum_of_cam: 2  \ncam0_calib: "one.yaml"\ncam1_calib: "one.yaml"\n'
    f"body_T_cam0: {opencv(MOUNT)}body_T_cam1: {opencv(MOUNT @ STEREO)}",
    "orb-slam3": f"{ORB}{orb('Camera1.')}{orb('Camera2.')}Stereo.T_c1_c2: {opencv(STEREO)}"
    f"IMU.T_b_c1: {opencv(MOUNT)}",
    "early orb-slam3": f"{ORB}{orb('Camera.')}{orb('Camera2.')}Tlr: {opencv(STEREO[:3])}Tbc: {opencv(MOUNT)}",
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_stereo_pair_on_an_imu(camera_in, name):
    camera = camera_in(PAIRS[name], one=VINS)
    np.testing.assert_allclose([camera.matrix, camera.right.matrix], [MATRIX] * 2)
    np.testing.assert_allclose([camera.body_from_camera, camera.left_from_right], [MOUNT, STEREO], atol=1e-9)


def test_vins_monos_mount_unless_it_is_a_placeholder(camera_in):
    text = f"{VINS}extrinsicRotation: {opencv(MOUNT[:3, :3])}extrinsicTranslation: {opencv(MOUNT[:3, 3])}"
    np.testing.assert_allclose(camera_in(text).body_from_camera, MOUNT)
    assert camera_in(text + "estimate_extrinsic: 2\n").body_from_camera is None


def test_orb_slams_rectified_pairs(camera_in):
    for baseline in ("Camera.bf: 12\n", "Stereo.b: 0.12\n"):
        assert camera_in(ORB + orb("Camera.") + baseline).left_from_right[0, 3] == pytest.approx(0.12)
    motion = inv(STEREO)[:3, :3].copy(), inv(STEREO)[:3, 3:].copy()
    r1, r2, p1, p2, *_ = cv2.stereoRectify(*[MATRIX, np.array(RADTAN)] * 2, (64, 48), *motion)
    text = ORB + orb("Camera.")
    for side, r, p in (("LEFT.", r1, p1), ("RIGHT.", r2, p2)):
        text += lines(side, "K D R P", map(opencv, (MATRIX, RADTAN, r, p)))
    np.testing.assert_allclose(camera_in(text).left_from_right, STEREO, atol=1e-9)
    np.testing.assert_allclose(camera_in(text, "/left/image_rect").matrix, p1[:, :3])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (kalibr("omni", [1.5], "equidistant"), "omni with equidistant distortion"),
        (kalibr("omni"), "intrinsics needs 5 numbers"),
        (kalibr("cylinder"), "'cylinder' is unknown"),
        (kalibr(lens="division"), "'division' is unknown"),
        (VINS.replace("PINHOLE", "SCARAMUZZA"), "'SCARAMUZZA' is not supported"),
        (VINS.replace("cx", "c"), "it has no cx"),
        ("cam0_calib: absent.yaml\n", "cannot read .*absent.yaml"),
        ("Camera.fx: 100\n", "it has no camera.fy"),
        ("cam0: 3\n", "key: value"),
        ("", "key: value"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(camera_in, text, complaint):
    with pytest.raises(VprError, match=complaint):
        camera_in(text)


def test_what_a_folder_cannot_use_is_noted(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), picture(0))
    (file := tmp_path / "chain.yaml").write_text(PAIRS["kalibr"])
    said = notes(read(tmp_path, calibration=file, intrinsics=(1, 1, 1, 1))[1])
    assert "source.intrinsics is not used" in said and "do not use the second camera" in said
