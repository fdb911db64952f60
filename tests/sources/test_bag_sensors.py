"""Choosing topics, and pairing sensors by header stamp."""

import gc

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation, Slerp

from tests.bags import STORAGES, Messages, write_bag
from tests.sources.reading import matrix, notes, picture, read, turned
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.sources.assembly import MAX_HELD_BYTES, FrameAssembler
from vpr.sources.messages import stamp_of

make = Messages()
GREY = picture(0)
DEPTH = np.full(GREY.shape, 1500, np.uint16)


@pytest.fixture
def replay(tmp_path):
    """Record (topic, arrival, message) in a new bag, and read it."""

    def run(messages, storage="mcap", **settings):
        path = tmp_path / f"bag{len(list(tmp_path.iterdir()))}"
        return read(write_bag(path, storage, sorted(messages, key=lambda item: item[1])), **settings)

    return run


def test_real_gps_and_odometry_agree_with_an_independent_interpolation(data, replay):
    with AnyReader([data / "bags/robot_localization/test1.bag"]) as reader:
        wanted = [link for link in reader.connections if link.topic != "/imu/data"]
        real = [
            (c.topic, time / 1e9, reader.deserialize(raw, c.msgtype))
            for c, time, raw in reader.messages(wanted)
        ]
    fixes = np.array(
        [(stamp_of(m), m.latitude, m.longitude, m.altitude) for topic, _, m in real if topic == "/fix"]
    )
    poses = [
        (stamp_of(m), m.pose.pose.position, m.pose.pose.orientation)
        for topic, _, m in real
        if topic != "/fix"
    ]
    poses = np.array([(stamp, p.x, p.y, p.z, q.x, q.y, q.z, q.w) for stamp, p, q in poses])
    ros1 = Messages("ros1")
    stamps = np.arange(fixes[0, 0] + 1, fixes[-1, 0] - 1, 0.73).round(6)
    frames, _ = replay(real + [("/image", stamp + 0.04, ros1.image(stamp, GREY)) for stamp in stamps], "ros1")

    assert len(frames) == len(stamps) > 500
    found = np.array([(f.gps.latitude, f.gps.longitude, f.gps.altitude, *f.pose[:3, 3]) for f in frames])
    expected = [
        np.interp(stamps, table[:, 0], table[:, column]) for table in (fixes, poses) for column in (1, 2, 3)
    ]
    np.testing.assert_allclose(found[:, :2].T, expected[:2], rtol=0, atol=1e-10)
    np.testing.assert_allclose(found[:, 2:].T, expected[2:], rtol=0, atol=1e-5)
    turns = Slerp(poses[:, 0], Rotation.from_quat(poses[:, 4:]))(stamps).as_matrix()
    np.testing.assert_allclose([frame.pose[:3, :3] for frame in frames], turns, atol=1e-5)


@pytest.mark.parametrize("storage", STORAGES)
def test_poses_and_extrinsics_from_tf(replay, storage):
    make = Messages(storage)
    mount, optical = turned(0.3, 0, 1, 0, 0.1, 0), (0, 0, 0, -0.5, 0.5, -0.5, 0.5)
    messages = [("/tf_static", 19, make.tf(0, ("base_link", "mast", mount), ("/mast", "camera", optical)))]
    for t in range(10, 21):
        links = ("map", "odom", (t * t, 5, 5)), ("/odom", "base_link", turned(t, 0, 0, 0, 0, t / 5))
        messages += [
            ("/tf", t + 0.2, make.tf(t, *links)),
            ("/camera_info", t, make.camera_info(t, GREY.shape)),
        ]
    messages += [("/image", t, make.image(t, GREY)) for t in np.arange(10.25, 20)]
    frames, _ = replay(messages, storage)
    assert len(frames) == 10
    for frame in frames:
        np.testing.assert_allclose(
            frame.pose, matrix(turned(frame.stamp, 0, 0, 0, 0, frame.stamp / 5)), atol=1e-7
        )
        np.testing.assert_allclose(frame.camera.body_from_camera, matrix(mount) @ matrix(optical), atol=1e-9)
    assert replay(messages, storage, odometry_frame="map")[0][0].pose[1, 3] == pytest.approx(5)
    assert "base_link, camera, map" in notes(replay(messages, storage, odometry_frame="wrong")[1])


def test_ground_truth_and_goals_are_not_odometry(replay):
    messages = [("/image", 1, make.image(1, GREY)), ("/tf", 1, make.tf(1, ("world", "camera", (1, 2, 3))))]
    messages += [(topic, 1, make.pose_stamped(1, (1, 2, 3))) for topic in ("/goal_pose", "/vicon/pose")]
    assert replay(messages)[0][0].pose is None
    assert replay(messages, odometry_topic="vicon/pose")[0][0].pose[2, 3] == 3


def rig(*topics):
    """One message on each topic; the name tells its kind and its frame."""
    for topic in topics:
        frame = "depth" if "/depth/" in topic else "camera"
        if topic.endswith("camera_info"):
            yield topic, 1, make.camera_info(1, GREY.shape, baseline=0.1 * ("right" in topic), frame=frame)
        elif "depth" in topic.replace("depth_camera", ""):
            yield topic, 1, make.image(1, DEPTH, "16UC1", frame)
        else:
            yield topic, 1, make.image(1, GREY, frame=frame)


@pytest.mark.parametrize(
    ("chosen", "others"),
    [
        (
            {"image": "/c/color/image_raw", "camera_info": "/c/color/camera_info"}
            | {"depth": "/c/aligned_depth_to_color/image_raw"},
            [
                "/c/depth/image_rect_raw",
                "/c/depth/camera_info",
                "/c/infra1/image_rect_raw",
                "/c/infra2/image_rect_raw",
            ],
        ),
        ({"image": "/c/color/image_raw", "camera_info": "/c/color/camera_info"}, ["/c/depth/image_rect_raw"]),
        (
            {"image": "/s/left/image_rect", "camera_info": "/s/left/camera_info"}
            | {"right": "/s/right/image_rect", "right_camera_info": "/s/right/camera_info"},
            ["/s/left/image_raw", "/s/right/image_raw", "/tracker/debug_image"],
        ),
        (
            {"image": "/c/image_raw", "camera_info": "/c/camera_info"}
            | {"right": "/c/right/image_raw", "right_camera_info": "/c/right/camera_info"},
            [],
        ),
        ({"image": "/cam0/image_raw"}, ["/cam1/image_raw"]),
        ({"image": "/depth_camera/image_raw"}, ["/depth_camera/depth/image_raw"]),
    ],
)
def test_topics_of_common_rigs(replay, chosen, others):
    (frame,), source = replay(rig(*chosen.values(), *others))
    assert {role: topic for topic, role in source.roles.items()} == chosen
    if "depth" in chosen:
        assert (frame.depth == 1.5).all()
    if "right" in chosen:
        np.testing.assert_allclose(frame.camera.left_from_right, matrix((0.1, 0, 0)))
        np.testing.assert_array_equal(frame.right, GREY)


def test_unclear_choices_are_listed(replay):
    cameras = list(rig("/front/image_raw", "/rear/image_raw"))
    for settings in ({}, {"image_topic": "/side"}):
        with pytest.raises(VprError, match=r"source.image_topic.*/front/image_raw \(1 Image\), /rear"):
            replay(cameras, **settings)
    assert replay(cameras, image_topic="/rear/image_raw")[1].roles["/rear/image_raw"] == "image"
    with pytest.raises(VprError, match="only depth"):
        replay(rig("/depth/image_raw"))


def test_no_position_is_invented_across_an_outage_or_the_date_line(replay):
    messages = [("/image", t, make.image(t, GREY)) for t in (10.75, 15, 20)]
    messages += [("/fix", 10, make.fix(10, 5, 179.9999)), ("/fix", 11, make.fix(11, 5, -179.9999))]
    messages += [("/fix", t, make.fix(t, 7, 7, status=-1)) for t in range(12, 20)]
    messages += [
        ("/fix", 20, make.fix(20, 6, 8)),
        *(("/odom", t, make.odometry(t, (t, 0, 0))) for t in (10, 11, 20)),
    ]
    (first, second, third), source = replay(messages)
    assert first.gps.longitude == pytest.approx(-179.99995, abs=1e-9)
    assert second.gps is None and second.pose is None
    assert third.gps.latitude == 6 and third.pose[0, 3] == 20
    assert "/fix has nothing at the stamps of 1 of 3 frames" in notes(source)


@pytest.mark.parametrize(
    ("headers", "expected", "remark"),
    [
        ([0, 0, 0, 0], [50, 50.6, 51.2, 51.8], "4 image stamps are zero"),
        ([7, 7, 8, 9], [7, 7, 8, 9], "1 image stamps repeat"),
        ([7, 7, 7, 7], [7, 7, 8.2, 8.8], "2 image stamps stand still"),
        ([7, 8, 7.5, 9], [7, 8, 7.5, 9], "1 image stamps run backwards"),
    ],
)
def test_odd_stamps_lose_no_frame(replay, headers, expected, remark):
    frames, source = replay(("/image", 50 + 0.6 * i, make.image(t, GREY)) for i, t in enumerate(headers))
    assert [frame.stamp for frame in frames] == pytest.approx(expected)
    assert remark in notes(source)


@pytest.mark.parametrize("delay", [-0.3, 0.3])
@pytest.mark.parametrize("topic", ["/odom", "/tf"])
def test_poses_are_never_paired_across_a_restart_of_the_clock(replay, delay, topic):
    messages = []
    for step in range(40):
        lap, stamp = step // 20, 10 + step % 20 / 2
        pose = (stamp, lap, 0)
        located = (
            make.odometry(stamp, pose) if topic == "/odom" else make.tf(stamp, ("odom", "base_link", pose))
        )
        messages += [
            ("/image", 100 + step / 2, make.image(stamp, GREY)),
            (topic, 100 + step / 2 + delay, located),
        ]
    frames, _ = replay(messages)
    assert [tuple(frame.pose[:2, 3]) for frame in frames] == [(10 + i % 20 / 2, i // 20) for i in range(40)]


def test_a_change_of_resolution_and_a_bad_image(replay):
    broken = make.image(2, GREY, "h264")
    messages = [("/camera_info", 1, make.camera_info(1, GREY.shape)), ("/image", 1, make.image(1, GREY))]
    frames, source = replay([*messages, ("/image", 2, broken), ("/image", 3, make.image(3, GREY[::2, ::2]))])
    assert [(frame.id, frame.camera.matrix[0, 0]) for frame in frames] == [(0, 100), (2, 50)]
    assert source.skipped == {"unreadable image": 1} and "h264" in notes(source)


def test_settings_calibrate_a_bag_without_camera_info(replay):
    messages = [
        *rig("/image", "/aligned_depth"),
        ("/tf_static", 1, make.tf(1, ("base_link", "camera", (0, 0, 2)))),
    ]
    (frame,), _ = replay(messages, intrinsics=(70, 71, 32, 24))
    assert (frame.camera.matrix[1, 1], frame.camera.body_from_camera[2, 3], frame.depth[0, 0]) == (71, 2, 1.5)


@pytest.mark.parametrize("role", ["image", "odometry", "gps", "depth", "camera_info", "tf"])
def test_the_assembler_is_bounded_when_one_stream_goes_on_alone(role):
    assembler = FrameAssembler(SourceSettings(), ["odometry", "gps", "depth", "tf"], wait=1e9)
    message = {
        "image": lambda t: make.stamped("sensor_msgs/CompressedImage", t, "c", data=bytes(1000)),
        "odometry": lambda t: make.pose_stamped(t, (t, 0, 0)),
        "gps": lambda t: make.fix(t, 5, 5),
        "camera_info": lambda t: make.stamped("sensor_msgs/CameraInfo", t, "c"),
        "tf": lambda t: make.tf(t, ("camera", f"object{t % 2 * t}", (t, 0, 0))),
    }["image" if role == "depth" else role]
    sizes = []
    for stamps in (range(1, 4500), range(4500, 6000)):
        for stamp in stamps:
            assembler.push(role, message(stamp), stamp)
            assembler.pop(stamp)
        sizes.append(len(reachable(assembler)))
    assert sizes[1] <= sizes[0] + 10


def reachable(root):
    """The objects that `root` keeps alive."""
    seen, stack = {}, [root]
    while stack:
        item = stack.pop()
        if id(item) not in seen and not callable(item):
            seen[id(item)] = item
            stack += gc.get_referents(item)
    return seen


def test_large_images_are_bounded_in_bytes_and_keep_their_depth():
    assembler = FrameAssembler(SourceSettings(), ["depth", "gps"], wait=1e9)
    image, depth = np.zeros(1 << 20, np.uint8), np.zeros(MAX_HELD_BYTES // 8, np.uint8)
    done = []
    for stamp in range(1, 41):
        for role, data in (("depth", depth), ("image", image)):
            assembler.push(role, make.stamped("sensor_msgs/Image", stamp, "c", data=data), stamp)
            done += assembler.pop(stamp)
    assert len(done) >= 32
    assert all(stamp_of(frame.companions["depth"]) == frame.stamp for frame in done)
