"""Bags as recorders, crashes and copies leave them."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from itertools import islice
from pathlib import Path
from unittest import mock

import lz4.frame
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag1

from tests.bags import STORAGES, Messages, write_bag
from tests.sources.reading import notes, picture, read
from vpr.errors import VprError
from vpr.sources.bags import sound
from vpr.sources.bags.bag import Bag
from vpr.sources.bags.salvage.chunks import ChunkedStorage
from vpr.sources.opening import open_source

SHAPE = (240, 320)
KINDS = [
    *(("ros1", codec) for codec in (None, "lz4", "bz2")),
    *(("sqlite3", mode) for mode in (None, "file", "message")),
    *(("mcap", mode) for mode in (None, "file", "message", "storage")),
]


def record(path, storage, compression=None, indices=range(40), shape=SHAPE):
    make = Messages(storage)

    def messages():
        for index in indices:
            yield "/odom", 100 + index, make.odometry(100 + index, (index, 0, 0))
            yield "/image", 100 + index, make.image(100 + index, picture(index, shape))

    write_bag(path, storage, messages(), compression)
    return path if path.is_file() else next(file for file in path.iterdir() if file.name != "metadata.yaml")


def indices(frames, shape=SHAPE):
    """Which frames these are; each must be intact."""
    for frame in frames:
        np.testing.assert_array_equal(frame.image, picture(round(frame.stamp) - 100, shape))
        assert frame.pose[0, 3] == pytest.approx(frame.stamp - 100)
    return [round(frame.stamp) - 100 for frame in frames]


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_whole_and_cut_short(tmp_path, storage, compression):
    bag = tmp_path / "a #1 ?%20 é.bag"
    file = record(tmp_path / "plain.bag", storage, compression)
    (tmp_path / "plain.bag").rename(bag)
    file = bag if storage == "ros1" else bag / file.name
    for path in {bag, file, bag if storage == "ros1" else bag / "metadata.yaml"}:
        with mock.patch.object(ChunkedStorage, "__init__", side_effect=AssertionError("salvaged")):
            frames, source = read(path)
        assert indices(frames) == list(range(40)) == [frame.id for frame in frames]
        assert source.total == 40 and len(source.notes) == 1

    os.truncate(file, file.stat().st_size * 6 // 10)
    before = snapshot(tmp_path)
    frames, source = read(bag)
    # 24 frames lie before the cut. A codec's last block is lost with it: 128 KB of zstd, 900 KB of bz2.
    assert indices(frames) == list(range(len(frames)))
    assert len(frames) >= (14 if compression == "bz2" else 21 if compression else 23)
    assert "cut short" in notes(source)
    if storage != "ros1":
        assert f"{40 - len(frames)} of 40 messages on /image are missing" in notes(source)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("storage", "compression"), [*((name, None) for name in STORAGES), KINDS[1], KINDS[-1]]
)
@pytest.mark.parametrize("cut", [False, True])
def test_damage_in_the_middle_costs_only_its_surroundings(tmp_path, storage, compression, cut):
    file = record(tmp_path / "bag", storage, compression, range(80))
    size = file.stat().st_size
    with file.open("r+b") as stream:
        stream.seek(size // 3)
        stream.write(bytes(1_200_000))
        stream.truncate(size - 5000 * cut)
    frames, source = read(tmp_path / "bag")
    found = {round(frame.stamp) - 100 for frame in frames}
    assert found >= {*range(13), *range(57, 79)}
    assert indices(frames[-20:]) and "damaged" in notes(source)


@pytest.mark.parametrize("delivered", range(9))
def test_salvage_takes_over_with_no_message_lost_or_repeated(tmp_path, monkeypatch, delivered):
    make, whole = Messages("ros1"), rosbag1.Reader.messages
    sent = [(f"/{x % 2}", 100 + x // 4, make.odometry(100, (x, 0, 0))) for x in range(8)]  # Four at a time.

    def failing(*arguments):
        yield from islice(whole(*arguments), delivered)
        raise OSError

    monkeypatch.setattr(rosbag1.Reader, "messages", failing)
    with closing(Bag(write_bag(tmp_path / "a.bag", "ros1", sent))) as bag:
        found = [bytes(data) for _, _, data in bag.messages(["/0", "/1"])]
    assert sorted(found) == sorted(bytes(make.store.serialize_ros1(m, m.__msgtype__)) for _, _, m in sent)


def test_fuzzed_files_are_read_in_bounded_time_and_memory(require):
    require(sys.platform == "linux", "Linux")
    fuzzer = Path(__file__).parents[2] / "tools/fuzz_bags.py"
    done = subprocess.run([sys.executable, fuzzer, "--count", "400"], capture_output=True, text=True)
    assert done.stdout == "0 failures\n", done.stderr


@pytest.fixture(scope="module")
def small_bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    kinds = [kind for kind in KINDS if kind[1] != "file"]
    return [
        record(folder / f"{a}{b}", a, b, range(8), (16, 16)).read_bytes() for a, b in kinds
    ], folder / "bag"


@given(st.integers(0, 10**6))
def test_any_damage_gives_frames_or_one_line(small_bags, seed):
    contents, path = small_bags
    random = np.random.default_rng(seed)
    for content in contents:
        data = np.frombuffer(content, np.uint8).copy()
        used = np.flatnonzero((data != 0) & (data != 32))
        data[random.choice(used, 8) + random.integers(-2, 1, 8)] = random.integers(0, 256, 8)
        path.write_bytes(data[: random.choice([len(data), random.integers(len(data))])].tobytes())
        try:
            assert read(path)[0]
        except VprError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4},
        {"use_chunking": False},
        {"index_types": IndexType.NONE, "use_statistics": False},
        {"index_types": IndexType.CHUNK, "repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_what_mcaps_own_writer_can_produce(tmp_path, options):
    make, file = Messages("ros1"), tmp_path / "converted.mcap"
    with file.open("wb") as stream:
        writer = Writer(stream, chunk_size=200_000, **options)
        writer.start("ros1")
        odometry, image = (
            writer.register_channel(topic, "ros1", writer.register_schema(kind, "unknown", b""))
            for topic, kind in (("/odom", "nav_msgs/Odometry"), ("/image", "sensor_msgs/Image"))
        )
        for index, stamp in enumerate(range(100, 170)):
            located, seen = make.odometry(stamp, (index, 0, 0)), make.image(stamp, picture(index, SHAPE))
            for channel, message in ((odometry, located), (image, seen)):
                data = bytes(make.store.serialize_ros1(message, message.__msgtype__))
                writer.add_message(channel, stamp * 10**9, data, stamp * 10**9)
        writer.finish()
    frames, source = read(file)
    assert indices(frames) == list(range(70)) and len(source.notes) == 1
    with file.open("r+b") as stream:
        stream.truncate(file.stat().st_size // 2)
        if options.get("use_chunking", True):  # Only the chunk's checksum can reveal one wrong byte.
            stream.seek(1_000_000)
            stream.write(b"wrong")
        else:
            stream.seek(file.read_bytes().index(picture(9, SHAPE).tobytes()) - 200)
            stream.write(bytes(200))
    frames, source = read(file)
    assert 30 <= len(indices(frames)) <= 35 and "KB are lost" in notes(source)


@pytest.mark.parametrize("compression", ["none", "bz2"])
def test_a_bag_whose_recorder_was_killed(tmp_path, require, compression):
    """Written by ROS 1's own library, which dies before it closes the last chunk."""
    require(subprocess.run(["env", "/usr/bin/python3", "-c", "import rosbag"]).returncode == 0, "ROS 1")
    script = f"""
import os, rosbag, rospy
from sensor_msgs.msg import Image
bag = rosbag.Bag("run.bag.active", "w", "{compression}")
for index in range(25):
    image = Image(height=240, width=320, step=320, encoding="mono8", data=bytes([index]) * 76800)
    image.header.stamp = rospy.Time(100 + index)
    bag.write("/image", image, image.header.stamp)
bag._file.flush()
os._exit(0)
"""
    subprocess.run(["/usr/bin/python3", "-c", script], cwd=tmp_path, check=True)
    frames, source = read(tmp_path / "run.bag.active")
    assert [frame.image[0, 0] for frame in frames] == list(range(25 if compression == "none" else 22))
    assert "cut short" in notes(source)


@pytest.mark.parametrize("storage", STORAGES)
def test_split_files_are_all_read_whatever_the_metadata_says(tmp_path, storage):
    bag = tmp_path / "bag"
    bag.mkdir()
    suffix = {"ros1": "bag", "sqlite3": "db3", "mcap": "mcap"}[storage]
    for part, start in ((2, 0), (10, 3), (11, 6)):
        record(tmp_path / f"{part}", storage, None, range(start, start + 3)).rename(
            bag / f"x_{part}.{suffix}"
        )
    (bag / f"x_12.{suffix}").touch()
    listing = (
        f"rosbag2_bagfile_information: {{version: 99, relative_file_paths: [x_1.{suffix}, x_2.{suffix}]}}"
    )
    for metadata in (None, "", "{[", listing):
        if metadata is not None:
            (bag / "metadata.yaml").write_text(metadata)
        frames, source = read(bag)
        assert indices(frames) == list(range(9))
    assert f"missing: x_1.{suffix}" in notes(source) and f"omits them: x_10.{suffix}" in notes(source)
    assert f"x_12.{suffix} is empty" in notes(source)


@pytest.mark.parametrize("storage", STORAGES)
def test_topics_written_one_after_the_other_are_merged_by_time(tmp_path, storage):
    make = Messages(storage)
    images = [("/image", 100 + index, make.image(100 + index, picture(index, SHAPE))) for index in range(30)]
    poses = [
        ("/odom", 100 + index / 10, make.odometry(100 + index / 10, (index / 10, 0, 0)))
        for index in range(300)
    ]
    assert indices(read(write_bag(tmp_path / "bag", storage, images + poses))[0]) == list(range(30))


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE message_definitions; DROP TABLE schema",
        "UPDATE message_definitions SET encoding = 'unknown'",
        "UPDATE message_definitions SET encoded_message_definition = '%%', type_description_hash = 'x'",
        "UPDATE topics SET offered_qos_profiles = 'other'",
        "INSERT INTO topics VALUES (9, '/x', 'a/msg/B', 'cdr', '', ''); "
        "INSERT INTO messages VALUES (99, 9, 5, x'00')",
    ],
)
def test_definitions_and_qos_do_not_matter(tmp_path, change):
    with closing(sqlite3.connect(record(tmp_path / "bag", "sqlite3", None, range(3)))) as database:
        database.executescript(change)
    assert indices(read(tmp_path / "bag")[0]) == [0, 1, 2]


def test_a_pending_write_ahead_log_is_read_but_not_touched(tmp_path):
    file = record(tmp_path / "live", "sqlite3", None, range(4))
    later = record(tmp_path / "later", "sqlite3", None, range(4, 8))
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            f"""PRAGMA journal_mode=WAL; ATTACH '{later}' AS later;
            INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM later.messages"""
        )
        bag = shutil.copytree(tmp_path / "live", tmp_path / "bag")
    before = snapshot(bag)
    assert indices(read(bag)[0]) == list(range(8))
    assert snapshot(bag) == before


def test_a_full_temporary_disk_is_named(tmp_path, monkeypatch):
    record(tmp_path / "bag", "mcap", "file", range(2))
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(VprError, match="TMPDIR"):
        read(tmp_path / "bag")


@pytest.mark.parametrize("storage", STORAGES)
def test_memory_does_not_grow_with_length(tmp_path, storage, monkeypatch):
    monkeypatch.setattr(sound, "MAX_INDEXED_MESSAGES", 500)  # Up to there, a ROS 1 bag's index does grow.

    def peak(count):
        tracemalloc.start()
        with open_source(tmp_path / f"{count}") as source:
            assert sum(1 for _ in source) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peaks = []
    for count in (5, 300, 1200):
        record(tmp_path / f"{count}", storage, None, range(count), (96, 128))
        peaks.append(min(peak(count) for _ in range(3)))  # The threads are not always equally far ahead.
    assert peaks[2] < peaks[1] + 300_000  # The longer bag holds 11 MB more.


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fiducials/aruco_images.bag", 1),
        ("ros2bag_tools/images.bag", 3),
        ("robot_localization/test1.bag", "/fix (989 NavSatFix)"),
        ("rosbag2/mcap/talker", "/topic (10 String)"),
        ("rosbag2/sqlite3/talker", "/topic (10 String)"),
        ("rosbag2/sqlite3/wbag", "AAA (804 String)"),
        ("rosbag2/sqlite3/empty_bag", "/rosout (0 Log)"),
    ],
)
def test_bags_that_others_wrote(data, name, expected):
    if isinstance(expected, int):
        assert len(read(data / "bags" / name)[0]) == expected
    else:
        with pytest.raises(VprError, match="no Image or CompressedImage") as refusal:
            read(data / "bags" / name)
        assert expected in str(refusal.value)


def test_a_chunk_is_not_unpacked_beyond_its_stated_size(tmp_path):
    bomb, path = lz4.frame.compress(bytes(200 << 20)), tmp_path / "drive.mcap"
    with path.open("wb") as file, mock.patch("lz4.frame.compress", return_value=bomb):
        writer = Writer(file, compression=CompressionType.LZ4)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"uint8[] data")
        writer.add_message(writer.register_channel("/image", "cdr", schema), 1, bytes(100), 1)
        writer.finish()
    with closing(sound.SoundStorage(path, "mcap", mock.Mock(side_effect=ValueError), False)) as storage:
        tracemalloc.start()
        assert not list(storage.messages(["/image"]))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 50 << 20
