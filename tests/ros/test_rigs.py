"""Front and rear cameras on real ROS 1 and ROS 2, against `vpr run` on the same bag."""

import csv
import signal

import numpy as np

from tests.ros.launch_xml import node_command
from vpr import load_settings
from vpr.demo.recording import record_bag
from vpr.demo.return_trip import ReturnTrip, pinhole
from vpr.jobs.replay import replay

IMAGES = "/front/image_raw/compressed,/rear/image_raw/compressed"
KEYS = ("query_id", "match_id", "query_sensor", "match_sensor")


def record(bag, storage):
    record_bag(trip := ReturnTrip({"front": pinhole(), "rear": pinhole(180)}, 30, 2), bag, storage)
    out = replay(bag, load_settings(overrides={"source.image_topic": IMAGES}), bag.parent / "out").folder
    return trip.stamps, list(csv.DictReader((out / "loops.csv").read_text().splitlines()))


def check(robot, stamps, loops):
    robot.wait(lambda: robot.health().get("processed") == str(2 * len(stamps)))
    robot.wait(lambda: len(robot.heard("/vpr/loops")) == int(robot.health()["loops"]))
    heard = [[message[0][key] for key in KEYS] for message in robot.heard("/vpr/loops")]
    assert heard == [[loop[key] for key in KEYS] for loop in loops]
    assert len(robot.heard("/vpr/loop_edge")) == sum(bool(loop["body_x"]) for loop in loops) >= 5
    dated = [transform["nanoseconds"] / 1e9 - 0.5 for transform in robot.heard("/tf")]
    np.testing.assert_allclose(dated, stamps, rtol=0, atol=1e-5)


def test_ros1(ros1, tmp_path):
    stamps, loops = record(bag := tmp_path / "rig.bag", "ros1")
    ros1.start_master()
    ros1.start_peer()
    (config := tmp_path / "rig.yaml").write_text("node.publish_tf: true")
    arguments = f"bag:={bag}", f"image:={IMAGES}", f"config:={config}", "speed:=8", "stop:=false"
    launch = ros1.start("launch", "roslaunch", "--wait", "vpr_ros", "bag.launch", *arguments)
    check(ros1, stamps, loops)
    ros1.finish(launch, signal.SIGINT)


def test_ros2(ros2, tmp_path):
    stamps, loops = record(bag := tmp_path / "rig", "mcap")
    arguments = {"image": IMAGES, "publish_tf": True, "queue_size": 1000, "max_wait": 2}
    node = ros2.start("node", *node_command("camera.launch.xml", **arguments))
    ros2.start_peer()
    ros2.wait(ros2.health)
    ros2.ask("play", bag, True, 0.01, 2 * len(stamps))
    check(ros2, stamps, loops)
    assert ros2.finish(node, signal.SIGTERM) == 0
