"""Several cameras in one bag."""

import numpy as np
import pytest

from tests.bags import Messages, write_bag
from tests.sources.reading import matrix, notes, picture, read
from tests.sources.test_calibration import BACKWARDS, CHAIN, images
from tests.sources.test_calibration_files import MOUNT, STEREO
from vpr import VprError, load_settings

make = Messages()
SHAPE = picture(0).shape


def camera(name, stamps, lag=0.0, focal=100.0):
    yield f"/{name}/camera_info", 0, make.camera_info(1, SHAPE, focal, frame=name)
    for stamp in stamps:
        yield f"/{name}/image_raw", stamp + lag, make.image(stamp, picture(0), frame=name)


@pytest.fixture
def bag(tmp_path):
    """The front camera's images come late, and only the rear one has depth."""
    stamps = 10 + np.arange(6) / 10
    depth = np.full(SHAPE, 1500, np.uint16)
    messages = [
        ("/tf_static", 0, make.tf(1, ("base_link", "front", (1, 0, 0)), ("base_link", "rear", (-1, 0, 0)))),
        *camera("front", stamps, lag=0.25),
        *camera("rear", stamps + 0.05, focal=70),
        *(("/rear/depth", t, make.image(t, depth, "16UC1", "rear")) for t in stamps + 0.05),
        *(("/odom", t, make.odometry(t, (t, 0, 0))) for t in (9.9, 10.3, 10.7)),
    ]
    return write_bag(tmp_path / "bag", "mcap", sorted(messages, key=lambda row: row[1]))


@pytest.mark.parametrize("choice", ["all", "/front/image_raw, rear/image_raw"])
def test_each_camera_has_its_own_calibration_and_the_frames_come_in_time(bag, choice):
    frames, source = read(bag, image_topic=choice)
    assert [(one.id, one.sensor) for one in frames] == list(enumerate(["front", "rear"] * 6))
    assert source.total == 12 and "rear depth /rear/depth" in notes(source) and len(source.notes) <= 2
    for frame in frames:
        is_rear = frame.sensor == "rear"
        assert frame.stamp == pytest.approx(10 + frame.id / 20) == frame.pose[0, 3]
        assert (frame.camera.matrix[0, 0], frame.camera.body_from_camera[0, 3]) == [(100, 1), (70, -1)][
            is_rear
        ]
        assert (frame.depth is not None) == is_rear


def test_the_rate_and_the_other_topics_hold_for_each_camera(bag):
    listed = {"source.image_topic": ["/rear/image_raw", "/front/image_raw"], "source.rate": 5}
    settings = load_settings(overrides=listed | {"source.camera_info_topic": [None, "none"]}).source
    frames, _ = read(bag, **dict(settings))
    assert [(one.sensor, one.camera is None) for one in frames] == [("front", True), ("rear", False)] * 3


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({}, "source.image_topic=all"),
        ({"image_topic": "/front/image_raw,front/image_raw"}, "different topics"),
        ({"image_topic": "/front/image_raw,/side"}, "no image messages on /side"),
        ({"image_topic": "/front/image_raw", "depth_topic": "none,/rear/depth"}, "give one for each"),
    ],
)
def test_an_unclear_choice_is_refused(bag, settings, remedy):
    with pytest.raises(VprError, match=remedy):
        read(bag, **settings)


def test_a_camera_that_stops_or_a_clock_that_restarts_loses_no_frame(tmp_path):
    stamps = [*np.arange(100.0, 110), *np.arange(50.0, 60)]
    messages = [
        (f"/{name}/image_raw", 1000 + index, make.image(stamp, picture(0)))
        for index, stamp in enumerate(stamps)
        for name in ("ab" if index < 14 else "b")
    ]
    frames, _ = read(write_bag(tmp_path / "bag", "mcap", messages), image_topic="all")
    assert [frame.stamp for frame in frames] == [stamps[time - 1000] for _, time, _ in messages]


def test_a_kalibr_file_gives_a_stereo_pair_and_a_rear_camera(tmp_path):
    (file := tmp_path / "chain.yaml").write_text(CHAIN)
    bag = write_bag(tmp_path / "bag", "mcap", [(t, 1, m) for t, m in images("rear", "b", "a").items()])
    (front, rear), _ = read(bag, calibration=file)
    assert (front.sensor, rear.sensor, rear.camera.model, rear.right) == ("a", "rear", "fisheye", None)
    np.testing.assert_array_equal([front.image, front.right, rear.image], [*map(picture, (2, 1, 0))])
    np.testing.assert_allclose(front.camera.body_from_camera, MOUNT)

    # One mount places the whole chain, and a camera that is named is no one's partner.
    topics, given = "/a/image_raw,/b/image_raw,/rear/image_raw", (1, 2, 3, 0, 0, 0, 1)
    frames, _ = read(bag, calibration=file, image_topic=topics, body_from_camera=given)
    expected = matrix(given) @ np.array([np.eye(4), STEREO, STEREO @ BACKWARDS])
    np.testing.assert_allclose([frame.camera.body_from_camera for frame in frames], expected, atol=1e-9)
    assert all(frame.right is None for frame in frames)
