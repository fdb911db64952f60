"""The node on real ROS 1 and ROS 2, against `vpr run` on the same bag."""

import json
import re
import shlex
import shutil
import signal
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from tests.ros.conftest import ROOT

LAUNCH = ROOT / "launch"
IMAGE, DEPTH = "/camera/image_raw/compressed", "/camera/depth/image_raw/compressedDepth"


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


def start_master(robot):
    robot.start("master", "roscore")
    robot.wait(
        lambda: "started core service" in robot.log("master") or "process[master]" in robot.log("master")
    )


def test_ros1_launch_file_gives_the_loops_of_a_replay(ros1, recorded, cli, tmp_path):
    recording = recorded("ros1")
    start_master(ros1)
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
    start_master(ros1)
    ros1.start_peer()
    node = ros1.start("node", LAUNCH / "vpr_node", "image:=/front/image_raw", "_node/starvation:=0.5")
    ros1.wait(lambda: "no image on /front/image_raw" in ros1.health().get("text", ""))
    assert not ros1.health()["ok"] and "camera_info on /front/camera_info" in ros1.log("node")
    success, message = ros1.ask("call", "/vpr/save_map")
    assert not success and "--map" in message
    assert ros1.finish(node, signal.SIGTERM) == 0

    assert ros1.finish(ros1.start("node", LAUNCH / "vpr_node", "_threshold:=0.5")) == 1
    assert ros1.log("node") == "vpr: there is no setting 'threshold'; did you mean 'loops.threshold'?\n"


def test_ros1_parameters_of_the_command_line_end_with_the_node(ros1, recorded, tmp_path):
    start_master(ros1)
    site = shutil.copy(recorded("ros1").map, tmp_path / "site.map")
    assert ros1.finish(ros1.start("misspelt", LAUNCH / "vpr_node", "_lops/threshold:=0.6")) == 1
    for name, mode, *parameters in (("first", "only reading", "_localise:=true"), ("second", "adding to")):
        node = ros1.start(name, LAUNCH / "vpr_node", "--map", site, *parameters)
        ros1.wait(lambda name=name: "ready" in ros1.log(name))
        assert ros1.finish(node, signal.SIGTERM) == 0
        assert f"{mode} {site}" in ros1.log(name)


def launch_command(name, **arguments):
    """The node's command as `ros2 launch` would make it."""
    launch = ElementTree.parse(LAUNCH / name).getroot()
    if (include := launch.find("include")) is not None:
        passed = {arg.get("name"): arg.get("value") for arg in include}
        return launch_command(include.get("file").removeprefix("$(dirname)/"), **passed | arguments)
    defaults = {arg.get("name"): arg.get("default") for arg in launch.findall("arg")}
    assert set(arguments) <= set(defaults)
    values, node = defaults | arguments, launch.find("node")
    assert node.get("pkg") == ElementTree.parse(LAUNCH / "package.xml").findtext("name")
    command = [
        LAUNCH / node.get("exec"),
        *shlex.split(node.get("args")),
        "--ros-args",
        "-r",
        f"__node:={node.get('name')}",
    ]
    for parameter in node.findall("param"):
        value = re.sub(r"\$\(var (\w+)\)", lambda found: str(values[found[1]]), parameter.get("value"))
        command += ["-p", f"{parameter.get('name')}:={value}"]
    return command


def test_ros2_gives_the_loops_of_a_replay(ros2, recorded, cli, tmp_path):
    recording = recorded("mcap")
    node = ros2.start(
        "node", *launch_command("bag.launch.xml", image=IMAGE, depth=DEPTH, map=tmp_path / "map")
    )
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


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--ros", "2"], "source its setup.bash"), (["--mop", "x"], "neither an option")]
)
def test_a_node_that_cannot_start_says_why(cli, arguments, cause, tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError('not sourced')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert cause in cli("node", *arguments, fails=True)


def test_the_package_installs_every_file_and_the_layouts_show_the_outputs():
    installed = set(re.findall(r"[\w.]+", (LAUNCH / "CMakeLists.txt").read_text()))
    assert {path.name for path in LAUNCH.iterdir()} - installed == {"CMakeLists.txt", "package.xml"}
    for layout in LAUNCH.glob("*.rviz"):
        displays = yaml.safe_load(layout.read_text())["Visualization Manager"]["Displays"]
        assert set(re.findall(r"/vpr/\w+", str(displays))) == {"/vpr/markers", "/vpr/pair"}
