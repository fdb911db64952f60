"""Which calibration a recording's frames get, and what is said of the rest."""

import cv2
import numpy as np
import pytest

from tests.bags import Messages, write_bag
from tests.sources.reading import matrix, notes, picture, read
from tests.sources.test_calibration_files import MOUNT, PAIRS, STEREO, inv, kalibr, orb

make = Messages()
GREY = picture(0)
BACKWARDS = np.diag([-1.0, 1, -1, 1]).tolist()
CHAIN = (
    kalibr(rostopic="/a/image_raw", T_cam_imu=inv(MOUNT).tolist())
    + kalibr(name="cam1", rostopic="/b/image_raw", T_cn_cnm1=inv(STEREO).tolist())
    + kalibr(name="cam2", rostopic="/rear/image_raw", T_cn_cnm1=BACKWARDS, lens="equi")
)


@pytest.fixture
def replay(tmp_path):
    """The one frame of a bag with these messages by topic, and the notes."""

    def run(messages, file=None, poses=None, **settings):
        path = tmp_path / f"bag{len(list(tmp_path.iterdir()))}"
        if file:
            settings["calibration"] = path.with_suffix(".yaml")
            settings["calibration"].write_text(file)
        write_bag(path, "mcap", [(topic, 1, message) for topic, message in messages.items()])
        (frame,), source = read(path, poses, **settings)
        return frame, notes(source)

    return run


def images(*names, kind="image_raw"):
    return {f"/{name}/{kind}": make.image(1, picture(seed), frame=name) for seed, name in enumerate(names)}


def test_kalibrs_topics_choose_the_pair(replay):
    frame, said = replay(images("rear", "b", "a"), CHAIN, image_topic="/a/image_raw")
    assert (frame.image == picture(2)).all() and (frame.right == picture(1)).all()
    np.testing.assert_allclose([frame.camera.left_from_right, frame.camera.body_from_camera], [STEREO, MOUNT])
    assert "Topics: image /a/image_raw, right /b/image_raw." in said and "/rear/image_raw is not used" in said
    second = replay(images("rear", "b", "a"), CHAIN, image_topic="/b/image_raw")[0]
    np.testing.assert_allclose(second.camera.left_from_right, inv(STEREO), atol=1e-9)
    rear = replay(images("rear", "b", "a"), CHAIN, image_topic="/rear/image_raw")[0]
    assert rear.camera.model == "fisheye" and rear.right is None


def test_a_file_for_other_images_is_not_used(replay):
    frame, said = replay(images("a", "c"), CHAIN, image_topic="/c/image_raw")
    assert frame.camera is None and "which is another camera" in said
    frame, said = replay(images("a", kind="image_rect"), CHAIN)
    assert frame.camera is None and "/a/image_rect is rectified" in said


def test_tfs_mount_beats_the_imus(replay):
    messages = images("a") | {"/odom": make.odometry(1, (0, 0, 0))}
    messages["/tf_static"] = make.tf(1, ("base_link", "a", (0.4, 0, 1.5)))
    frame, said = replay(messages, CHAIN)
    np.testing.assert_allclose(frame.camera.body_from_camera, matrix((0.4, 0, 1.5)))
    assert "pose in source.calibration is not used" in said


@pytest.mark.parametrize(
    ("in_info", "in_tf", "used", "other", "remark"),
    [
        (-0.1, 0.1, 0.1, None, "Tx has the wrong sign"),
        (100, 0.1, 0.1, None, "100 m in CameraInfo and 0.1 m in tf; tf's is used"),
        (0.001, 0.1, 0.1, None, "tf's is used"),
        (0, 0.1, 0.1, None, ""),
        (0.1, 0.102, 0.1, None, ""),
        (0.05, 0.1, 0.05, 2, ""),
    ],
)
def test_camera_infos_baseline_is_checked_against_tfs(replay, in_info, in_tf, used, other, remark):
    messages = images("left", "right") | {"/tf_static": make.tf(1, ("left", "right", (in_tf, 0, 0)))}
    for side, baseline in (("left", 0), ("right", in_info)):
        messages[f"/{side}/camera_info"] = make.camera_info(1, GREY.shape, baseline=baseline)
    frame, said = replay(messages)
    np.testing.assert_allclose(frame.camera.left_from_right, matrix((used, 0, 0)))
    assert (frame.camera.other_scale or [None])[0] == other and remark in said


INFO = {"/left/camera_info": make.camera_info(1, GREY.shape)}
DEPTH = {"/left/depth": make.image(1, np.full(GREY.shape, 1500, np.uint16), "16UC1", "left")}


@pytest.mark.parametrize(
    ("more", "listed", "cause"),
    [
        (DEPTH, "", "/left/depth is not used: the camera has no CameraInfo"),
        ({"/elsewhere/camera_info": INFO["/left/camera_info"]}, "", "it is not beside /left/image_raw"),
        (DEPTH | {"/left/camera_info": make.camera_info(1, GREY.shape, 0)}, "", "it is uncalibrated"),
        (INFO | images("right"), "camera_info", "/right/image_raw is not used: the pair is not calibrated"),
        (
            INFO | images("right") | {"/right/camera_info": INFO["/left/camera_info"]},
            "camera_info",
            "and its pose",
        ),
        (INFO | images("right") | DEPTH, "camera_info depth", "/right/image_raw is not used: there is depth"),
        (images("infra1"), "", "Other choices for source.image_topic: /infra1/image_raw"),
        ({"/odom": make.odometry(99, (0, 0, 0))}, "", "/odom has nothing at the stamps"),
    ],
)
def test_the_notes_list_only_what_is_used_and_explain_the_rest(replay, more, listed, cause):
    said = replay(images("left") | more)[1]
    assert said.splitlines()[0].split()[1::2] == ["image", *listed.split()] and cause in said


def test_settings_that_replace_a_topic_say_so(replay, tmp_path):
    (poses := tmp_path / "poses.txt").write_text("1 5 6 7 0 0 0 1\n")
    messages = images("left") | INFO | DEPTH | {"/odom": make.odometry(1, (0, 0, 0))}
    frame, said = replay(messages, poses=poses, intrinsics=(70, 70, 32, 24), depth_scale=500)
    assert said.startswith("Topics: image /left/image_raw, depth /left/depth.") and frame.depth[0, 0] == 3
    assert "source.intrinsics replaces" in said and "poses.txt gives the poses" in said


@pytest.mark.parametrize(
    ("values", "settings", "metres", "doubted"),
    [
        (np.uint16(2001), {}, 0.4002, True),
        (np.uint16(2000), {}, 0.4, False),
        (np.uint16(7501), {}, 1.5002, False),
        (np.uint16(2001), {"depth_scale": 1000}, 2.001, False),
        (np.uint16(2001), {"calibration": 1000}, 2.001, False),
        (np.uint16(2001), {"calibration": 5000}, 0.4002, True),
        (np.float32(2.5), {}, 2.5, False),
        (np.float32(2500), {"depth_scale": 1000}, 2.5, False),
    ],
)
def test_the_depth_scale_of_a_tum_folder(tmp_path, values, settings, metres, doubted):
    for kind, pixels in (("rgb", GREY), ("depth", np.full(GREY.shape, values))):
        cv2.imwrite(str(tmp_path / f"{kind}.tiff"), pixels)
        (tmp_path / f"{kind}.txt").write_text(f"1.0 {kind}.tiff\n")
    if "calibration" in settings:
        (tmp_path / "orb.yaml").write_text(orb("Camera.") + f"DepthMapFactor: {settings['calibration']}\n")
        settings = {"calibration": tmp_path / "orb.yaml"}
    (frame,), _ = read(tmp_path, intrinsics=(70, 70, 32, 24), **settings)
    assert frame.depth[0, 0] == pytest.approx(metres) and bool(frame.camera.other_scale) == doubted


def test_a_file_calibrates_both_cameras_of_a_euroc_folder(tmp_path):
    for side in ("cam0", "cam1"):
        (tmp_path / side / "data").mkdir(parents=True)
        cv2.imwrite(str(tmp_path / side / "data/1.png"), GREY)
        (tmp_path / side / "data.csv").write_text("1000000000,1.png\n")
    assert "cam1 is not used" in notes(read(tmp_path)[1])
    (tmp_path / "chain.yaml").write_text(PAIRS["kalibr"])
    (frame,), source = read(tmp_path, calibration=tmp_path / "chain.yaml")
    np.testing.assert_allclose(frame.camera.left_from_right, STEREO, atol=1e-9)
    assert frame.right is not None and not source.notes
