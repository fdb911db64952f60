"""Video topics, from real encoders, against the same packets decoded without loss."""

import csv
import threading
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.typesys import get_types_from_msg

import vpr
from tests.bags import Messages, write_bag
from tests.scenes import walk
from tests.sources.reading import notes, read
from vpr.jobs.live import Stream
from vpr.sources.packets import VideoTopics

FOXGLOVE, FFMPEG = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
DEFINITIONS = {
    FOXGLOVE: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
    FFMPEG: "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
    "bool is_bigendian\nuint8[] data",
}
ROS1_FFMPEG = (
    "Header header\nuint8[] data\nint32 img_width\nint32 img_height\nstring encoding\nuint64 pts\nuint8 flags"
)
X265 = "keyint=10:scenecut=0:repeat-headers=1:log-level=none:pools=none"
ENCODERS = {
    "h264": ("libx264", {"tune": "zerolatency", "x264-params": "keyint=10:scenecut=0"}),
    "h264 reordered": ("libx264", {"x264-params": "keyint=10:scenecut=0:cqm4=" + ",".join("9753" * 4)}),
    "h265": ("libx265", {"tune": "zerolatency", "x265-params": f"{X265}:open-gop=0"}),
    "h265 reordered": ("libx265", {"x265-params": X265}),
}
IMAGES = [np.dstack([view, view // 2, view // 3])[:96, :128].copy() for view in walk(0, 45, stride=5)]


def encode(images, encoder, options):
    """Each frame's number and packet, in the order of sending."""
    context = av.CodecContext.create(encoder, "w")
    context.height, context.width = images[0].shape[:2]
    context.pix_fmt, context.time_base, context.options = "yuv420p", Fraction(1, 10), options
    packets = []
    for number, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = number
        packets += context.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + context.encode(None)]


@cache
def packets_of(name):
    return encode(IMAGES, *ENCODERS[name])


def messages(packets, codec, kind=FOXGLOVE, storage="mcap"):
    make = Messages(storage)
    definitions = DEFINITIONS | ({FFMPEG: ROS1_FFMPEG} if storage == "ros1" else {})
    if kind in definitions:
        make.store.register(get_types_from_msg(definitions[kind], kind))
    for number, data in packets:
        still = make.compressed(100 + number / 10, data, codec)
        fields = {"timestamp": still.header.stamp, "frame_id": "camera", "format": codec, "encoding": codec}
        yield make.make(kind, header=still.header, data=still.data, **fields)


def decoded(packets, name):
    """The images that come out, by frame number."""
    videos = VideoTopics()
    pictures = [one for message in messages(packets, name[:4]) for one in videos.decode("image", message)]
    pictures += [picture for _, picture in videos.finish()]
    numbers = [round(10 * (one.header.stamp.sec - 100 + one.header.stamp.nanosec / 1e9)) for one in pictures]
    assert sorted(numbers) == sorted({number for number, _ in packets})
    return {number: one.image() for number, one in zip(numbers, pictures, strict=True) if one.frame}


def as_bag(path, storage, sent, topic="/camera/image_raw/ffmpeg"):
    return write_bag(
        path, storage, ((topic, 100 + index / 10, message) for index, message in enumerate(sent))
    )


@pytest.mark.parametrize(
    ("name", "spelling", "kind", "storage"),
    [
        ("h264", "h264", FOXGLOVE, "mcap"),
        ("h265", "h265", FOXGLOVE, "ros1"),
        ("h264 reordered", "libx264", FFMPEG, "ros1"),
        ("h265 reordered", "hevc;yuv420p;bgr8;bgr8", FFMPEG, "sqlite3"),
        ("h264", "H264", "sensor_msgs/msg/CompressedImage", "mcap"),
    ],
)
def test_every_frame_of_a_bag_comes_with_its_own_stamp(tmp_path, name, spelling, kind, storage):
    frames, _ = read(as_bag(tmp_path / "bag", storage, messages(packets_of(name), spelling, kind, storage)))
    assert [frame.id for frame in frames] == list(range(45))
    assert [frame.stamp for frame in frames] == pytest.approx(100 + np.arange(45) / 10)
    assert max(cv2.absdiff(frame.image, IMAGES[frame.id]).mean() for frame in frames) < 6


@pytest.mark.parametrize("name", ENCODERS)
@given(first=st.just(0) | st.integers(3, 25), length=st.integers(1, 12) | st.just(10))
def test_lost_packets_give_no_wrong_frame_and_the_next_keyframe_mends_it(name, first, length):
    """Ten packets are a whole cycle, which shows only once the frame rate is known."""
    packets = packets_of(name)
    whole, found = decoded(packets, name), decoded(packets[:first] + packets[first + length :], name)
    assert all(np.array_equal(image, whole[number]) for number, image in found.items())
    keyframe = next(number for number, _ in packets[first + length :] if number % 10 == 0)
    assert found.keys() >= {*range(keyframe, 45), *(number for number, _ in packets[:first])}


@pytest.mark.parametrize("name", ["h264", "h265"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"rubbish"])
def test_a_damaged_packet_costs_the_frames_up_to_the_next_keyframe(name, damage):
    packets = [(number, damage(data) if number == 13 else data) for number, data in packets_of(name)]
    assert list(decoded(packets, name)) == [*range(13), *range(20, 45)]


def test_parameters_in_a_message_of_their_own():
    (_, first), *rest = packets_of("h264")
    cut = first.index(b"\0\0\1\x65")
    assert list(decoded([(0, first[:cut]), (0, first[cut:]), *rest], "h264")) == list(range(45))


def test_a_stream_without_keyframes_is_taken_up_once_it_is_whole():
    packets = encode(IMAGES, "libx264", {"tune": "zerolatency", "x264-params": "keyint=10:intra-refresh=1"})
    whole, found = decoded(packets, "h264"), decoded(packets[3:], "h264")
    assert found.keys() >= set(range(25, 45))
    assert max(cv2.absdiff(image, whole[number]).mean() for number, image in found.items()) < 1


def test_a_late_start_and_other_codecs_are_explained(tmp_path):
    frames, source = read(as_bag(tmp_path / "late", "mcap", messages(packets_of("h264")[4:], "h264")))
    assert (frames[0].id, frames[0].stamp, source.skipped.total()) == (6, 101, 6)
    assert "next keyframe" in notes(source)
    with pytest.raises(vpr.VprError, match="'vp9'; use H"):
        read(as_bag(tmp_path / "other", "mcap", messages(packets_of("h264"), "vp9")))


@pytest.mark.parametrize("transport", ["ffmpeg", "foxglove"])
def test_a_video_topic_finds_its_calibration(tmp_path, transport):
    make = Messages()
    infos = [
        (f"/{name}/camera_info", 100, make.camera_info(100, (96, 128), focal))
        for name, focal in (("back", 50.0), ("front", 80.0))
    ]
    sent = ((f"/front/image_raw/{transport}", 100, one) for one in messages(packets_of("h264"), "h264"))
    assert read(write_bag(tmp_path / "bag", "mcap", [*infos, *sent]))[0][0].camera.matrix[0, 0] == 80


def test_a_busy_node_drops_frames_without_harming_the_next():
    published, free = [], threading.Event()

    def publish(pending, frame, result):
        published.append(frame)
        free.wait()

    with vpr.LoopDetector.from_preset("fast", {"node.queue_size": 1, "node.max_wait": 0}) as detector:
        detector.warm_up()
        stream = Stream(detector, publish)
        for message in messages(packets_of("h264")[4:], "h264"):
            stream.push("image", message)
        free.set()
        stream.close()
        counts = stream.statistics()
    assert counts["processed"] <= 2 and counts["processed"] + counts["dropped"] + counts["failed"] == 41
    np.testing.assert_array_equal(published[-1].image, decoded(packets_of("h264"), "h264")[44])


def test_gardens_point_as_h264_closes_its_loops(data, cli, tmp_path):
    first, second = (
        sorted((data / "gardens_point" / name).glob("*.jpg")) for name in ("day_right", "day_left")
    )
    images = [cv2.imread(str(file)) for file in first[:150] + second]
    packets = encode(images, "libx264", {"preset": "ultrafast", "tune": "zerolatency", "g": "10"})
    cli("run", as_bag(tmp_path / "bag", "mcap", messages(packets, "h264")), "--out", tmp_path / "out")
    rows = csv.DictReader((tmp_path / "out/loops.csv").read_text().splitlines())
    loops = [(int(row["query_id"]) - 150, int(row["match_id"])) for row in rows]
    assert all(query >= 0 and abs(query - match) <= 8 for query, match in loops)
    assert sum(query < 150 for query, _ in loops) >= 0.9 * 150
