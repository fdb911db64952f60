"""The ROS 2 node on one core, fed from another with rendered RGB-D, then with photographs of each size.

Needs .ci/install-ros.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from array import array
from collections.abc import Iterator
from dataclasses import astuple
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import SIZES, Row, in_orbs, one_orb, photographs

from vpr.demo.drive import Drive
from vpr.frame import Frame
from vpr.geometry import pose_vector

RATE = 30
# The drive is played three times too fast: more frames bring a new view, and more close loops.
_DRIVE_RATE = 10
_CAPACITY = 500  # At most: the map is to be full early, after which memory must be flat.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    tools = Path(__file__).resolve().parents[1]
    python = Path(os.environ.get("VPR_ROS", tools.parent / ".venv-ros")).absolute() / "ros2/bin/python"
    if not python.exists():
        sys.exit("the node's benchmark needs ROS 2; run .ci/install-ros")
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = os.environ | {
        "ROS_DOMAIN_ID": "101",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # The namespace has only loopback.
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(tools.parent / "launch/fastdds.xml"),
    }
    for part in ("drive", "sizes"):
        command = [*isolated, python, "-m", "benchmarks.node", part, "20" if quick else "300", data]
        output = subprocess.check_output(command, cwd=tools, env=environment, text=True)
        yield from (Row(*json.loads(line)) for line in output.splitlines())


class _Robot:
    """Publishes frames, and notes when each one's result comes back."""

    def __init__(self, node_pid: int) -> None:
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from nav_msgs.msg import Odometry
        from sensor_msgs.msg import CameraInfo, Image

        rclpy.init()
        node, self._pid = rclpy.create_node("robot"), node_pid
        kinds = {"camera_info": CameraInfo, "odom": Odometry, "depth": Image, "image": Image}
        self._publishers = {topic: node.create_publisher(kind, topic, 5) for topic, kind in kinds.items()}
        self._sent: dict[int, float] = {}
        self._count = 0
        self.round_trips: list[float] = []
        self.reports: list[dict] = []
        node.create_subscription(DiagnosticArray, "/vpr/candidates", self._result, 1000)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._report, 10)
        threading.Thread(target=rclpy.spin, args=(node,), daemon=True).start()
        deadline = time.monotonic() + 180
        while not (self.reports and all(one.get_subscription_count() for one in self._publishers.values())):
            if time.monotonic() > deadline:
                sys.exit("the node did not start")
            time.sleep(0.1)

    def _result(self, message) -> None:
        stamp = message.header.stamp
        self.round_trips.append(time.monotonic() - self._sent.pop(stamp.sec * 10**9 + stamp.nanosec))

    def _report(self, message) -> None:
        pages = int(Path(f"/proc/{self._pid}/statm").read_text().split()[1])
        numbers = {pair.key: float(pair.value) for pair in message.status[0].values}
        self.reports.append(
            numbers | {"text": message.status[0].message, "mb": pages * os.sysconf("SC_PAGESIZE") / 2**20}
        )

    def messages(self, frame: Frame, topics: tuple[str, ...]) -> dict:
        made = {topic: self._publishers[topic].msg_type() for topic in topics}
        for topic, message in made.items():
            if topic == "camera_info":
                message.height, message.width, message.k = 480, 640, frame.camera.matrix.ravel()
            elif topic == "odom":
                at, turn = message.pose.pose.position, message.pose.pose.orientation
                at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = pose_vector(frame.pose).tolist()
            else:
                pixels = (
                    frame.image if topic == "image" else (frame.depth.clip(0, 65) * 1000).astype(np.uint16)
                )
                message.encoding = "16UC1" if topic == "depth" else "bgr8" if pixels.ndim == 3 else "mono8"
                (message.height, message.width), message.step = pixels.shape[:2], pixels.strides[0]
                message.data = array("B", pixels.tobytes())
        return made

    def play(self, frames: Iterator[dict], rate: float, seconds: float) -> tuple[float, list[dict]]:
        """The rate achieved, and the node's reports from just before until just after."""
        self.round_trips, self.reports = [], self.reports[-1:]
        start, sent = time.monotonic(), 0
        for messages in frames:
            time.sleep(max(0.0, start + sent / rate - time.monotonic()))
            if time.monotonic() > start + seconds:
                break
            self._count, sent = self._count + 1, sent + 1
            stamp = self._count * 10**9 // _DRIVE_RATE
            self._sent[stamp] = time.monotonic()
            for topic, message in messages.items():
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 10**9)
                self._publishers[topic].publish(message)
        time.sleep(2.5)
        return sent / seconds, self.reports


def _growth(reports: list[dict]) -> float:
    """Between the second and the last quarter."""
    quarters = np.array_split([report["mb"] for report in reports], 4)
    return float(np.median(quarters[3]) - np.median(quarters[1]))


def _rows(robot: _Robot, seconds: float) -> Iterator[Row]:
    brief = max(10.0, seconds / 15)
    # The first lap is hurried, so that a short run closes loops too.
    lap = len(Drive(_DRIVE_RATE, laps=1))
    drive = Drive(_DRIVE_RATE, (640, 480), laps=2 + (seconds + brief) * RATE / lap)
    order = iter([*range(0, lap, 3), *range(lap, len(drive))])
    drive[0]  # Loads the renderer, after which the late frames would come in one burst.

    def stream(*topics: str) -> Iterator[dict]:
        return (robot.messages(drive[index], topics) for index in order)

    rate, reports = robot.play(stream("camera_info", "odom", "depth", "image"), RATE, seconds)
    last = reports[-1]
    yield Row(f"RGB-D and odometry for {seconds:.0f} s: rate", rate, "Hz", f"{last['loops']:.0f} loops")
    yield Row("  dropped", last["dropped"], "frames", f"of {last['received']:.0f}")
    yield Row("  received to published, median", last["delay_median_ms"], "ms")
    settled = [report for report in reports if report["processed"] >= min(1000, last["processed"])]
    worst = max(report["delay_p99_ms"] for report in settled)
    yield Row("  received to published, p99 of the worst 1,000 frames", worst, "ms", "target: under 20")
    yield Row("  sent to result received, p99", 1000 * np.percentile(robot.round_trips, 99), "ms")
    yield Row(
        "  memory growth over the second half",
        _growth(reports),
        "MB",
        f"{last['mb']:.0f} MB, {last['places']:.0f} places",
    )

    _, reports = robot.play(stream("camera_info", "depth", "image"), RATE, brief)
    yield Row(
        f"Poses stop for {brief:.0f} s: memory growth", _growth(reports), "MB", f"{reports[-1]['mb']:.0f} MB"
    )

    frames = (drive[index] for index in range(0, lap, 2))
    grey = [robot.messages(Frame(cv2.cvtColor(one.image, cv2.COLOR_BGR2GRAY)), ("image",)) for one in frames]
    rate, reports = robot.play(cycle(grey), 10 * RATE, brief)
    dropped, received = (reports[-1][key] - reports[0][key] for key in ("dropped", "received"))
    warned = any("dropped" in report["text"] for report in reports[1:])
    yield Row(f"Grey images at ten times the rate for {brief:.0f} s: rate", rate, "Hz")
    yield Row(
        "  dropped", dropped, "frames", f"of {received:.0f} counted; {'warned' if warned else 'no warning'}"
    )
    yield Row("  sent to result received, p99", 1000 * np.percentile(robot.round_trips, 99), "ms")
    yield Row("  memory growth", _growth(reports), "MB")


def _sizes(robot: _Robot, data: Path) -> Iterator[Row]:
    for size in SIZES:
        images = photographs(data, size, 40)
        orb = one_orb(images[::8])
        robot.play(iter([robot.messages(Frame(image), ("image",)) for image in images]), 5, 8)
        name = "Raw {}x{} colour at 5 Hz: sent to result received, median".format(*size)
        yield in_orbs(name, 1000 * np.median(robot.round_trips), orb)


def _main(part: str, seconds: float, data: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROS_LOG_DIR"] = folder
        options = ["--map", f"{folder}/map", "--set", f"database.capacity={min(_CAPACITY, int(5 * seconds))}"]
        os.sched_setaffinity(0, cores[:1])
        node = subprocess.Popen([sys.executable, "-m", "vpr", "node", "--ros", "2", *options])
        os.sched_setaffinity(0, cores[-1:])
        cv2.setNumThreads(1)
        try:
            robot = _Robot(node.pid)
            for row in _sizes(robot, data) if part == "sizes" else _rows(robot, seconds):
                print(json.dumps(astuple(row)), flush=True)
        finally:
            node.send_signal(signal.SIGINT)
            node.wait()


if __name__ == "__main__":
    _main(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]))
    os._exit(0)  # rclpy's spinning thread has no clean end.
