"""The node's core, without ROS. A publisher that blocks stands in for a detector that is too slow."""

import threading
import time
import weakref

import pytest

import vpr
from tests.bags import Messages
from tests.scenes import mural
from vpr.jobs.live import Stream
from vpr.ros.health import Health
from vpr.sources.calibration import Calibration

MESSAGES = Messages()


class Node:
    def __init__(self, drive, **overrides):
        self.drive, self.published, self.warnings = drive, [], []
        self.gate, self.busy = threading.Event(), threading.Event()
        self.gate.set()
        self.stream = Stream(vpr.LoopDetector.from_preset("fast", overrides), self.publish)
        self.health = Health(self.stream, {"image": "/camera"}, (), self.warnings.append)

    def publish(self, pending, frame, result):
        self.published.append(frame)
        self.busy.set()
        self.gate.wait()

    def image(self, stamp):
        message = MESSAGES.image(stamp, self.drive[int(stamp) % len(self.drive)].image)
        self.stream.push("image", message)
        return message

    def settle(self, frames):
        deadline = time.monotonic() + 120
        while sum(map(self.stream.statistics().get, ("processed", "dropped", "thinned", "failed"))) < frames:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return self.stream.statistics()


@pytest.fixture
def start(drive):
    nodes = []
    yield lambda overrides: nodes.append(Node(drive, **overrides)) or nodes[-1]
    for node in nodes:
        node.gate.set()
        node.stream.close()
        node.stream.detector.close()


@pytest.mark.parametrize("queue_size", [1, 4])
def test_under_overload_the_newest_frames_win_and_drops_are_reported(start, queue_size):
    node = start({"node.queue_size": queue_size, "node.max_wait": 0})
    node.gate.clear()
    node.image(1)
    node.busy.wait()
    held = [weakref.ref(node.image(stamp).data) for stamp in range(2, 101)]
    assert sum(reference() is not None for reference in held) == queue_size
    node.gate.set()
    counts = node.settle(100)
    assert [frame.id for frame in node.published] == [0, *range(100 - queue_size, 100)]
    assert (counts["received"], counts["dropped"]) == (100, 99 - queue_size)
    assert f"dropped {99 - queue_size} of 100" in node.health.check()[0][0]
    assert node.health.check()[0] == [] and len(node.warnings) == 1


def test_under_overload_a_rigs_cameras_take_turns(drive):
    served, finished, begun = [], threading.Semaphore(0), threading.Semaphore(0)

    def publish(pending, frame, result):
        served.append((frame.sensor, frame.stamp))
        begun.release()
        finished.acquire()

    with vpr.LoopDetector.from_preset("fast", {"node.max_wait": 0}) as detector:
        stream = Stream(detector, publish, dict.fromkeys("ab", Calibration(detector.settings.source)))
        for stamp in range(1, 7):  # Both cameras send while one frame is dealt with.
            for sensor in "ab":
                stream.push(f"{sensor} image", MESSAGES.image(stamp, drive[stamp].image))
            if stamp > 1:
                finished.release()
            assert begun.acquire(timeout=120)
        finished.release(10)
        stream.close()
    assert served[:6] == list(zip("ababab", range(1, 7), strict=True))


def test_a_panorama_is_one_frame_and_six_places(start):
    node = start({"source.panorama": True, "node.max_wait": 0})
    node.stream.push("image", MESSAGES.image(1, mural(0, 1024, 512)))
    counts = node.settle(1)
    assert (counts["processed"], counts["places"]) == (1, 6)


def test_an_image_waits_for_its_pose(start):
    node = start({"node.max_wait": 10})
    node.stream.push("odometry", MESSAGES.odometry(0.5, (1, 0, 0)))
    node.image(1)
    node.stream.push("odometry", MESSAGES.odometry(1.5, (2, 0, 0)))
    node.stream.close()
    assert node.published[0].pose[0, 3] == pytest.approx(1.5)


def test_images_go_on_after_poses_stop_and_none_is_kept(start):
    node = start({"node.queue_size": 10})
    node.stream.push("odometry", MESSAGES.odometry(1, (0, 0, 0)))
    held = []
    for count, stamp in enumerate(range(1, 31), 1):
        held.append(weakref.ref(node.image(stamp).data))
        node.settle(count)
        assert (node.published.pop().pose is None) == (stamp > 1)
    assert sum(reference() is not None for reference in held) <= 2


def test_bad_messages_are_counted_and_explained_and_the_next_frame_is_processed(start):
    node = start({"node.queue_size": 10})
    short = MESSAGES.image(2, node.drive[0].image)
    short.data = short.data[:100]
    for message in (
        MESSAGES.compressed(1, b""),
        short,
        MESSAGES.image(3, node.drive[0].image, "nonsense"),
        None,
    ):
        node.stream.push("image", message)
    node.stream.push("odometry", MESSAGES.odometry(4, (float("nan"), 0, 0)))
    node.stream.push("gps", None)
    node.image(4)
    counts = node.settle(5)
    assert (counts["received"], counts["failed"], counts["processed"]) == (5, 4, 1)
    warnings = " ".join(node.health.check()[0])
    assert all(cause in warnings for cause in ("check its driver", "'nonsense'", "no valid position"))


def test_a_rate_thins_by_stamp_and_closing_finishes_the_queue(start):
    node = start({"source.rate": 0.25, "node.queue_size": 100})
    node.stream.detector.warm_up()
    for stamp in range(1, 14):
        node.image(stamp)
    node.stream.close()
    assert [frame.stamp for frame in node.published] == [1, 5, 9, 13]
    assert node.stream.statistics()["thinned"] == 9


def test_a_thread_held_up_after_reading_the_clock_does_not_release_an_image(start, monkeypatch):
    node, clock, read = start({"node.max_wait": 10}), time.monotonic, threading.Event()
    late = threading.Thread(target=node.stream.push, args=("gps", MESSAGES.fix(1, 47, 8)))

    def slow_clock():
        now = clock()
        if threading.current_thread() is late:
            read.set()
            time.sleep(0.1)
        return now

    monkeypatch.setattr(time, "monotonic", slow_clock)
    late.start()
    read.wait()
    node.image(1)
    late.join()
    node.stream.push("odometry", MESSAGES.odometry(1, (2, 0, 0)))
    node.stream.close()
    assert node.published[0].pose[0, 3] == 2


def test_the_detectors_notes_are_logged_once(start, monkeypatch):
    node = start({})
    for count, text in enumerate(["1 loop has no scale of 0.2", "2 loops have no scale of 0.21"], 1):
        monkeypatch.setattr(vpr.LoopDetector, "notes", [text])
        node.image(count)
        node.settle(count)
        node.health.check()
    assert [warning for warning in node.warnings if "scale" in warning] == ["1 loop has no scale of 0.2"]


@pytest.mark.parametrize(
    ("named", "sent", "warned", "noted"),
    [
        ((), None, [], ["no odometry on /odom", "no gps on /fix"]),
        ((), "tf", [], ["no gps on /fix"]),
        (("odometry", "gps"), "tf", ["no odometry on /odom", "no gps on /fix"], []),
        (("odometry",), "odometry", [], ["no gps on /fix"]),
        (("odometry",), "stale", ["/odom has no pose at the"], ["no gps on /fix"]),
    ],
)
def test_a_silent_topic_is_a_warning_if_the_user_named_it_and_else_a_note(start, named, sent, warned, noted):
    node = start({"node.starvation": 0.5, "node.queue_size": 100, "node.max_wait": 0})
    topics = {"image": "/camera", "depth": "/depth", "odometry": "/odom", "gps": "/fix"}
    health = Health(node.stream, topics, named, node.warnings.append)
    for stamp in range(100, 115):
        time.sleep(0.05)
        if sent == "tf":
            node.stream.push("tf", MESSAGES.tf(stamp, ("odom", "base_link", (stamp, 0, 0))))
        elif sent:
            node.stream.push("odometry", MESSAGES.odometry(stamp - 90 * (sent == "stale"), (stamp, 0, 0)))
        node.image(stamp)
    warnings = [text for text in health.check()[0] if not text.startswith("no image")]
    notes = [text for text in node.warnings if "loops go without" in text]
    for found, expected in ((warnings, warned), (notes, noted)):
        assert len(found) == len(expected) and all(map(str.startswith, found, expected))
