"""The package `vpr_ros`: its build, and what its arguments do."""

import re
import signal
import subprocess

import numpy as np
import pytest
import yaml

import vpr
from tests.bags import Messages, write_bag
from tests.ros.conftest import LAUNCH
from tests.ros.launch_xml import node_command
from vpr.geometry import pose_vector

ROS1_FILES = {"camera.launch", "bag.launch", "ros1.rviz", "vpr_play"}
ROS2_FILES = {"camera.launch.xml", "bag.launch.xml", "ros2.rviz"}


def roslaunch(robot, log, file, **arguments):
    words = (f"{key}:={value}" for key, value in arguments.items())
    return robot.start(log, "roslaunch", "--wait", "vpr_ros", file, *words)


def test_ros1_plays_poses_that_only_tf_has_to_a_node_in_a_namespace(ros1, drive, tmp_path):
    messages, frames = Messages("ros1"), drive[:12]
    tf = [("/tf", f.stamp, messages.tf(f.stamp, ("odom", "base_link", pose_vector(f.pose)))) for f in frames]
    images = [("/rover/camera/image_raw", f.stamp, messages.image(f.stamp, f.image)) for f in frames]
    write_bag(tmp_path / "my drive.bag", "ros1", sorted(tf + images, key=lambda row: row[1]))
    ros1.start_master()
    arguments = {"bag": tmp_path / "my drive.bag", "map": tmp_path / "map", "recording": "2027-01-02"}
    ros1.finish(
        roslaunch(ros1, "launch", "bag.launch", namespace="rover", name="front", speed=2, **arguments)
    )
    assert "process[rover/front-" in ros1.log("launch")
    with vpr.LoopDetector(map_path=tmp_path / "map", read_only=True) as detector:
        places = list(detector.database)
    assert len(places) > 5
    for place in places:
        assert place.recording == "2027-01-02"
        assert np.allclose(
            place.pose, next(f.pose for f in frames if abs(f.stamp - place.stamp) < 0.01), atol=1e-3
        )


def test_ros1_a_second_launch_needs_a_name_and_leaves_the_first_running(ros1, tmp_path):
    ros1.start_master()
    ros1.start_peer()
    roslaunch(ros1, "first", "camera.launch")
    ros1.wait(lambda: "ready" in ros1.log("first"))
    ros1.finish(roslaunch(ros1, "second", "camera.launch"))
    assert "/vpr is already running; launch this one with name:=" in ros1.log("second")
    (config := tmp_path / "rear.yaml").write_text("source.image_topic: /rear/image_raw")
    roslaunch(ros1, "third", "camera.launch", name="rear", config=config)
    assert ros1.ask("call", "/rear/reset")[0] and ros1.ask("call", "/vpr/reset")[0]
    assert "image on /camera/image_raw" in ros1.log("first")
    ros1.wait(lambda: "image on /rear/image_raw" in ros1.log("third"))


def test_ros2_takes_a_namespace_and_a_name(ros2, tmp_path):
    arguments = {"namespace": "rover", "name": "front", "map": tmp_path / "my map"}
    node = ros2.start("node", *node_command("camera.launch.xml", **arguments))
    ros2.wait(lambda: "ready" in ros2.log("node"))
    assert ros2.finish(node, signal.SIGINT) == 0
    for text in ("[rover.front]", "image on /rover/camera/image_raw", "odometry on /rover/odom", "my map"):
        assert text in ros2.log("node")


@pytest.mark.parametrize(("generation", "files"), [(1, ROS1_FILES), (2, ROS2_FILES)])
def test_colcon_builds_the_package(generation, files, request, tmp_path):
    request.getfixturevalue(f"ros{generation}")
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "ROS_VERSION": str(generation)}
    subprocess.run(["colcon", "build", "--base-paths", LAUNCH], cwd=tmp_path, env=environment, check=True)
    prefix = tmp_path / "install/vpr_ros"
    assert files | {"fastdds.xml"} <= {path.name for path in (prefix / "share/vpr_ros").iterdir()}
    assert (prefix / "lib/vpr_ros/vpr_node").stat().st_mode & 0o100
    assert (prefix / "share/ament_index/resource_index/packages/vpr_ros").exists() == (generation == 2)


def test_the_package_installs_every_file_and_the_layouts_show_the_outputs():
    installed = set(re.findall(r"[\w.]+", (LAUNCH / "CMakeLists.txt").read_text()))
    assert {path.name for path in LAUNCH.iterdir()} - installed == {"CMakeLists.txt", "package.xml"}
    for layout in LAUNCH.glob("*.rviz"):
        displays = yaml.safe_load(layout.read_text())["Visualization Manager"]["Displays"]
        assert set(re.findall(r"/vpr/\w+", str(displays))) == {"/vpr/markers", "/vpr/pair"}
