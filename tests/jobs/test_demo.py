"""The rendered drive, end to end."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from tests.jobs.support import read_json, rows
from vpr import LoopDetector
from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag


@pytest.fixture(scope="module")
def demo(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("demo")
    assert str(folder / "report.html") in cli("demo", "--out", folder)
    return folder


def test_the_demo_closes_its_second_lap_without_a_false_loop(demo, cli):
    cli("eval-loops", demo)
    metrics, summary = read_json(demo / "loop_metrics.json"), read_json(demo / "summary.json")
    assert metrics["false"] == 0
    assert metrics["keyframe_recall"] > 0.8
    assert summary["loops"] == len(rows(demo / "loops.csv")) == metrics["loops"]
    assert (
        summary["frames"] == len(rows(demo / "frames.csv")) == sum(summary["gates"].values()) == len(Drive())
    )


def test_the_page_is_whole_and_needs_no_network(demo):
    page = (demo / "report.html").read_text("utf-8")
    assert {link[:11] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert all(
        f"<h2>{title}" in page for title in ("Odometry", "GPS", "Matched pairs", "Similarity", "Gates")
    )
    assert "nan" not in re.sub(r'"data:[^"]*', "", page).lower()


def test_gtsam_loads_the_graph_and_evo_finds_a_fifth_of_the_error(demo, require, tmp_path, monkeypatch):
    require(find_spec("gtsam") and find_spec("evo"), "gtsam and evo")
    import gtsam

    graph, values = gtsam.readG2o(str(demo / "graph.g2o"), True)
    counts = read_json(demo / "summary.json")["graph"]
    assert (values.size(), graph.size()) == (
        counts["vertices"],
        counts["vertices"] - 1 + counts["loop_edges"],
    )

    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there.

    def error(name):
        program = "from evo.cli.entry_points import ape; ape()"
        command = [sys.executable, "-c", program, "tum", demo / "truth.tum", demo / name, "--align"]
        return float(re.search(r"rmse\s+(\S+)", subprocess.check_output(command, text=True))[1])

    assert 5 * error("corrected.tum") <= error("odometry.tum")


def closed_stretch(rate):
    """Which 10 m pieces of the second lap close a loop."""
    drive, pieces = Drive(rate, (320, 240), laps=1.35, depth=False), set()
    with LoopDetector.from_preset() as detector:
        for frame in drive:
            if loop := detector.process(frame.image, frame.stamp, pose=frame.pose, gps=frame.gps).loop:
                apart = np.linalg.norm(drive.truth[frame.id, :3, 3] - drive.truth[loop.match_id, :3, 3])
                assert apart < 10
                assert drive.travelled[frame.id] - drive.travelled[loop.match_id] > drive.lap_length / 2
                pieces.add(int((drive.travelled[frame.id] - drive.lap_length) // 10))
    return pieces


def test_2_and_30_hz_close_the_same_stretch():
    whole = set(range(7))
    assert closed_stretch(2) & whole == closed_stretch(30) & whole == whole


def test_loops_mend_a_restart_of_the_odometry(tmp_path, cli):
    drive = Drive(1.5, (320, 240), laps=1.25)
    restart = np.linalg.inv(drive.odometry[75])
    frames = (replace(frame, pose=restart @ frame.pose) if frame.id >= 75 else frame for frame in drive)
    record_bag(frames, tmp_path / "drive.bag", "ros1", compressed=False)
    cli("run", tmp_path / "drive.bag", "--out", tmp_path)
    errors = np.linalg.norm(np.loadtxt(tmp_path / "corrected.tum")[:, 1:4] - drive.truth[:, :3, 3], axis=1)
    # The jump of over 50 m goes. The drift stays, because the lap is no longer a closed chain of edges.
    assert errors.max() < np.linalg.norm(drive.odometry[:, :3, 3] - drive.truth[:, :3, 3], axis=1).max()
