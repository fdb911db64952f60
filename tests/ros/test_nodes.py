"""The node on real ROS 1 and ROS 2, against `vpr run` on the same bag."""

import json
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from tests.ros.conftest import LAUNCH, ROOT
from tests.ros.launch_xml import node_command

IMAGE, DEPTH = "/camera/image_raw/compressed", "/camera/depth/image_raw/compressedDepth"
# Debian has mended this method, which never returns in Noetic on Python 3.11 and later.
UNPATCHED_NOETIC = """
import os, rosgraph.roslogging, vpr.cli
rosgraph.roslogging.RospyLogger.findCaller = lambda *_, **__: os.abort()
vpr.cli.main()
"""


def places(cli, map_path):
    return json.loads(cli("map", "info", map_path, "--json"))["places"]


def check_outputs(robot, recording):
    robot.wait(lambda: robot.health().get("processed") == str(recording.frames))
    robot.wait(lambda: len(robot.heard("/vpr/loops")) == int(robot.health()["loops"]))
    loops = [message[0] for message in robot.heard("/vpr/loops")]
    assert sum(bool(loop["x"]) for loop in recording.loops) >= 5
    assert [(loop["query_id"], loop["match_id"]) for loop in loops] == [
        (loop["query_id"], loop["match_id"]) for loop in recording.loops
    ]
    for live, replayed in zip(loops, recording.loops, strict=True):
        assert live["stamp"] == pytest.approx(float(replayed["query_stamp"]), abs=1e-5)
        for key in ("query_stamp", "match_stamp", "score", "x", "y", "z", "qx", "qy", "qz", "qw"):
            assert float(live.get(key, 0)) == pytest.approx(float(replayed[key] or 0), abs=1e-3), key
        if replayed["x"]:
            assert np.linalg.eigvalsh(np.array(live["information"].split(), float).reshape(6, 6)).min() > 0

    verdicts = {message[0]["query_id"]: message for message in robot.heard("/vpr/candidates")}
    verdict, *candidates = verdicts[loops[0]["query_id"]]
    assert verdict["gate"] == "loop" and loops[0]["match_id"] in [one["match_id"] for one in candidates]
    pair = robot.wait(lambda: robot.heard("/vpr/pair"))[0]
    assert pair == {"shape": [180, 480, 3], "bytes": 180 * 480 * 3}

    # Nobody asked for tf. The typed loops have the images' own stamps.
    edges = robot.heard("/vpr/loop_edge")
    stamps = {pose["nanoseconds"] for pose in robot.heard("/vpr/pose")}
    assert not robot.heard("/tf") and len(stamps) == recording.frames
    for match, loop in zip(robot.heard("/vpr/loop_match"), loops, strict=True):
        assert {match["nanoseconds"], match["poses"][0]["nanoseconds"]} <= stamps
        assert match["poses"][0]["nanoseconds"] / 1e9 == pytest.approx(float(loop["match_stamp"]), abs=1e-5)
    bodies = [[float(row[f"body_{axis}"]) for axis in "xyz"] for row in recording.loops if row["body_x"]]
    np.testing.assert_allclose([edge["pose"][:3] for edge in edges], bodies, atol=1e-3)

    def path_is_corrected():
        last = (robot.heard("/vpr/path") or [{"poses": []}])[-1]["poses"]
        found = np.reshape([pose["pose"][:3] for pose in last], (-1, 3))
        return len(found) == recording.frames and np.abs(found - recording.corrected).max() < 1

    robot.wait(path_is_corrected)

    def line_ends():
        markers = {
            (ns, id, frame): points for sent in robot.heard("/vpr/markers") for ns, id, frame, points in sent
        }
        return [
            point
            for (ns, _, frame), points in markers.items()
            if (ns, frame) == ("loops", "odom")
            for point in points
        ]

    robot.wait(lambda: len(line_ends()) == 2 * len(loops))


def check_services_and_rubbish(robot):
    before = robot.health()["places"]
    robot.ask("rubbish", IMAGE)
    robot.wait(lambda: robot.health()["failed"] == "1")
    assert robot.ask("call", "/vpr/reset") == [True, f"tracking was reset; the map keeps its {before} places"]
    success, message = robot.ask("call", "/vpr/save_map")
    assert success and f"saved {before} places" in message


def test_ros1_launch_file_gives_the_loops_of_a_replay(ros1, recorded, cli, tmp_path):
    recording = recorded("ros1")
    ros1.start_master()
    ros1.start_peer()
    arguments = {
        "bag": recording.bag,
        "image": IMAGE,
        "depth": DEPTH,
        "map": tmp_path / "map",
        "speed": 15,
        "stop": False,
    }
    launch = ros1.start(
        "launch",
        "roslaunch",
        "--wait",
        "vpr_ros",
        "bag.launch",
        *(f"{key}:={value}" for key, value in arguments.items()),
    )
    check_outputs(ros1, recording)
    check_services_and_rubbish(ros1)
    ros1.finish(launch, signal.SIGINT)
    assert "Traceback" not in ros1.log("launch")
    assert places(cli, tmp_path / "map") == places(cli, recording.map)


def test_ros1_takes_remappings_and_parameters_and_warns_of_silence(ros1):
    ros1.start_master()
    ros1.start_peer()
    arguments = "image:=/front/image_raw", "_node/starvation:=0.5", "_recording:=2027-01-02"
    node = ros1.start("node", "python3", "-c", UNPATCHED_NOETIC, "node", *arguments)
    ros1.wait(lambda: "no image on /front/image_raw" in ros1.health().get("text", ""))
    assert not ros1.health()["ok"] and "camera_info on /front/camera_info" in ros1.log("node")
    success, message = ros1.ask("call", "/vpr/save_map")
    assert not success and "--map" in message
    assert ros1.finish(node, signal.SIGTERM) == 0

    assert ros1.finish(ros1.start("node", LAUNCH / "vpr_node", "_threshold:=0.5")) == 1
    assert ros1.log("node") == "vpr: there is no setting 'threshold'; did you mean 'loops.threshold'?\n"


def test_ros1_parameters_of_the_command_line_end_with_the_node(ros1, recorded, tmp_path):
    ros1.start_master()
    site = shutil.copy(recorded("ros1").map, tmp_path / "site.map")
    assert ros1.finish(ros1.start("misspelt", LAUNCH / "vpr_node", "_lops/threshold:=0.6")) == 1
    for name, mode, *parameters in (("first", "only reading", "_localise:=true"), ("second", "adding to")):
        node = ros1.start(name, LAUNCH / "vpr_node", "--map", site, *parameters)
        ros1.wait(lambda name=name: "ready" in ros1.log(name))
        assert ros1.finish(node, signal.SIGTERM) == 0
        assert f"{mode} {site}" in ros1.log(name)


def test_ros2_gives_the_loops_of_a_replay(ros2, recorded, cli, tmp_path):
    recording = recorded("mcap")
    node = ros2.start("node", *node_command("bag.launch.xml", image=IMAGE, depth=DEPTH, map=tmp_path / "map"))
    ros2.start_peer()
    ros2.wait(ros2.health)
    ros2.ask("play", recording.bag, True, 0.01, recording.frames)
    check_outputs(ros2, recording)
    check_services_and_rubbish(ros2)
    assert ros2.ask("parameter", "node.queue_size") == 1000
    assert ros2.finish(node, signal.SIGTERM) == 0
    assert places(cli, tmp_path / "map") == places(cli, recording.map)


def test_ros2_localises_from_best_effort_publishers_and_leaves_the_map_alone(ros2, recorded):
    recording = recorded("mcap")
    before = recording.map.read_bytes()
    options = "--map", recording.map, "--localise", "--set", "node.queue_size=100"
    node = ros2.start(
        "node", LAUNCH / "vpr_node", *options, "--ros-args", "-r", f"image:={IMAGE}", "-r", f"depth:={DEPTH}"
    )
    ros2.start_peer()
    ros2.wait(ros2.health)
    ros2.ask("play", recording.bag, False, 0.03, 60)
    loop = ros2.wait(lambda: ros2.heard("/vpr/loops"))[0][0]
    assert loop["match_recording"] == "replayed" != loop["query_recording"]
    assert ros2.ask("call", "/vpr/save_map")[0] is False
    assert ros2.finish(node, signal.SIGINT) == 0
    assert recording.map.read_bytes() == before


def test_ros2_counts_every_frame_that_a_flood_costs(ros2, recorded, drive):
    recording = recorded("mcap")
    node = ros2.start(
        "node", LAUNCH / "vpr_node", "--ros-args", "-r", f"image:={IMAGE}", "-r", f"depth:={DEPTH}"
    )
    ros2.start_peer()
    ros2.wait(ros2.health)
    ros2.ask("play", recording.bag, True, 0, 1)
    ros2.wait(lambda: ros2.health()["processed"] == "1")
    node.send_signal(signal.SIGSTOP)  # Frames now pile up in the transport, which keeps the newest five.
    ros2.ask("play", recording.bag, True, 0, 40)
    node.send_signal(signal.SIGCONT)
    ros2.wait(lambda: int(ros2.health()["processed"]) + int(ros2.health()["dropped"]) == 41)
    assert re.search(r"dropped \d+ of", ros2.log("node"))
    newest = pytest.approx(drive[39].stamp, abs=1e-3)
    ros2.wait(lambda: ros2.heard("/vpr/candidates")[-1][0]["stamp"] == newest)


def test_ros2_hears_of_any_type_and_reliability_under_a_discovery_server(ros2):
    # Through Python, which tells it where the wheels keep their libraries.
    server = "import os; os.system('fast-discovery-server -i 0 -l 127.0.0.1 -p 11811')"
    ros2.start("server", "python3", "-c", server)
    ros2.environment |= {"ROS_DISCOVERY_SERVER": "127.0.0.1:11811", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    remappings = "-r", "odom:=/where", "-r", "gps/fix:=/misspelt"
    ros2.start("node", LAUNCH / "vpr_node", "--set", "node.starvation=1", "--ros-args", *remappings)
    ros2.start_peer()
    ros2.wait(ros2.health)

    def gps_alone_is_missed():
        ros2.ask("send", "/where", "geometry_msgs/PoseStamped", True)
        ros2.ask("send", "/image", "sensor_msgs/Image", False, [48, 64])
        return re.fullmatch(r"no gps on /misspelt for \d+ s of images; [^;]*", ros2.health()["text"])

    ros2.wait(gps_alone_is_missed)
    assert not ros2.health()["ok"] and "no gps on /misspelt" in ros2.log("node")


@pytest.mark.parametrize("discovery", ["LOCALHOST", "SUBNET"])
def test_ros2_gets_every_large_image_of_an_untuned_best_effort_camera(ros2, require, discovery):
    require(int(Path("/proc/sys/net/core/rmem_max").read_text()) >= 4 << 20, "net.core.rmem_max of 4 MiB")
    ros2.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = discovery
    ros2.start("node", *node_command("camera.launch.xml", recording="2027-01-02", queue_size=10))
    ros2.start_peer()
    ros2.wait(ros2.health)
    # Small ones first: best effort loses what is sent before both ends have met.
    image = "/camera/image_raw", "sensor_msgs/Image", False
    ros2.wait(lambda: ros2.ask("send", *image, [48, 64]) or ros2.heard("/vpr/candidates"))
    start = time.time()
    for _ in range(10):
        ros2.ask("send", *image, [1080, 1920])
    ros2.ask("send", *image, [48, 64])
    ros2.wait(lambda: float(ros2.health()["seconds_since_image"]) > 1)
    assert sum(message[0]["stamp"] > start for message in ros2.heard("/vpr/candidates")) == 11


@pytest.mark.parametrize(
    "profile", [LAUNCH / "fastdds.xml", ROOT / "vpr/ros/fastdds.xml"], ids=["shm", "udp"]
)
def test_no_profile_opens_a_transport_that_ros_has_shut(ros2, profile):
    """Humble shuts the network in the same place under ROS_LOCALHOST_ONLY."""
    ros2.environment |= {
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
        "FASTDDS_BUILTIN_TRANSPORTS": "SHM",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    }
    script = "import os, rclpy; rclpy.init(); node = rclpy.create_node('n'); assert not os.system('ss -Haut')"
    assert ros2.finish(ros2.start("sockets", "python3", "-c", script)) == 0
    assert not re.search(r"^(udp|tcp)", ros2.log("sockets"), re.M)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--ros", "2"], "source its setup.bash"), (["--mop", "x"], "neither an option")]
)
def test_a_node_that_cannot_start_says_why(cli, arguments, cause, tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError('not sourced')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert cause in cli("node", *arguments, fails=True)
