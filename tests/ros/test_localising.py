"""A second rendered drive in a first one's map, on real ROS 1 and ROS 2, against `vpr run`."""

import signal
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.ros.launch_xml import node_command
from tests.ros.test_nodes import DEPTH, IMAGE
from vpr import LoopDetector, load_settings
from vpr.demo.recording import record_bag
from vpr.geometry import as_pose
from vpr.jobs.replay import replay

MAPPED, SECOND = slice(60), slice(212, 257)


@pytest.fixture(scope="module")
def site(drive, tmp_path_factory):
    with LoopDetector.from_preset(
        map_path=(path := tmp_path_factory.mktemp("site") / "site.map")
    ) as detector:
        for frame in drive[MAPPED]:
            detector.process_frame(frame)
    return path


@pytest.fixture
def second(drive, site, tmp_path):
    def record(storage):
        start = np.linalg.inv(drive[SECOND][0].pose)
        frames = [replace(frame, pose=start @ frame.pose, gps=None) for frame in drive[SECOND]]
        record_bag(frames, bag := tmp_path / ("second.bag" if storage == "ros1" else "second"), storage)
        out = replay(bag, load_settings(), tmp_path / "out", map_path=site, localise=True).folder
        return SimpleNamespace(bag=bag, frames=frames, poses=np.loadtxt(out / "localised.tum"))

    return record


def check(robot, second):
    count = len(second.poses)
    robot.wait(lambda: len(robot.heard("/tf")) == len(robot.heard("/vpr/pose")) == count)
    assert (
        count > 20 and robot.heard("/vpr/state")[0] == "lost" and robot.heard("/vpr/state")[-1] == "localised"
    )
    heard = robot.heard("/tf"), robot.heard("/vpr/pose"), second.frames[-count:], second.poses
    for transform, pose, frame, (stamp, *replayed) in zip(*heard, strict=True):
        assert (transform["frame"], transform["child"], pose["frame"]) == ("map", "odom", "map")
        assert transform["nanoseconds"] - pose["nanoseconds"] == 500_000_000
        assert pose["nanoseconds"] / 1e9 == pytest.approx(stamp, abs=1e-5)
        np.testing.assert_allclose(as_pose(transform["pose"]) @ frame.pose, as_pose(replayed), atol=1e-3)
        np.testing.assert_allclose(pose["pose"], replayed, atol=1e-3)
        assert np.linalg.eigvalsh(np.reshape(pose["covariance"], (6, 6))).min() > 0


def test_ros1(ros1, site, second):
    second = second("ros1")
    ros1.start_master()
    ros1.start_peer()
    arguments = f"map:={site}", f"image:={IMAGE}", f"depth:={DEPTH}", "queue_size:=1000", "max_wait:=2"
    launch = ros1.start("launch", "roslaunch", "--wait", "vpr_ros", "localise.launch", *arguments)
    ros1.wait(ros1.health)
    play = "rosbag", "play", "--quiet", "--wait-for-subscribers", "--rate", 10, second.bag
    ros1.finish(ros1.start("player", *play))
    check(ros1, second)

    ros1.ask("hint", 500.0)
    ros1.wait(lambda: "initial pose" in ros1.log("launch"))
    ros1.finish(ros1.start("player", *play, "--duration", 0.2))
    check_hint(ros1, len(second.poses))
    ros1.finish(launch, signal.SIGINT)


def check_hint(robot, before):
    hinted = robot.wait(lambda: robot.heard("/vpr/pose")[before:])[0]
    np.testing.assert_allclose(hinted["pose"], [500, 0, 0, 0, 0, 0, 1], atol=1e-6)


def test_ros2(ros2, site, second):
    second = second("mcap")
    arguments = {"map": site, "image": IMAGE, "depth": DEPTH, "queue_size": 1000, "max_wait": 2}
    node = ros2.start("node", *node_command("localise.launch.xml", **arguments))
    ros2.start_peer()
    ros2.wait(ros2.health)
    ros2.ask("play", second.bag, True, 0.01, len(second.frames))
    check(ros2, second)

    ros2.ask("hint", 500.0)
    ros2.wait(lambda: "initial pose" in ros2.log("node"))
    ros2.ask("play", second.bag, True, 0.01, 2)
    check_hint(ros2, len(second.poses))
    assert ros2.finish(node, signal.SIGTERM) == 0
