"""`vpr run` as a user meets it."""

import resource
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from tests.jobs.support import read_json, rows
from vpr import LoopDetector, load_settings
from vpr.demo.drive import Drive

ODD = "=<img src=x>&é"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A lap and a quarter, with awkward names and one damaged file."""
    folder = tmp_path_factory.mktemp("drive") / ODD
    folder.mkdir()
    for frame in Drive(2, (320, 240), laps=1.25):
        (folder / f"{ODD}{frame.id}.jpg").write_bytes(cv2.imencode(".jpg", frame.image)[1])
    (folder / f"{ODD}50.jpg").write_bytes(b"not a picture")
    return folder


@pytest.fixture(scope="module")
def mapped(images, cli):
    out = images.with_name("out")
    cli("run", images, "--out", out, "--map", out.with_name("town.map"), "--recording", "first")
    return out


def test_the_command_gives_the_loops_of_the_api(images, mapped):
    expected = []
    with LoopDetector.from_preset() as detector:
        for index in range(len(list(images.iterdir()))):
            image = cv2.imdecode(np.fromfile(images / f"{ODD}{index}.jpg", np.uint8), cv2.IMREAD_COLOR)
            if image is not None and (loop := detector.process(image, id=index).loop):
                expected.append((index, loop.match_id))
    loops = rows(mapped / "loops.csv")
    assert len(expected) > 15
    assert [(int(row["query_id"]), int(row["match_id"])) for row in loops] == expected
    assert ",".join(loops[0]).startswith("query_id,match_id,query_stamp,match_stamp,score,x,y,z,qx,qy,qz,qw,")
    assert read_json(mapped / "summary.json")["skipped"] == {"unreadable image": 1}
    assert load_settings(file=mapped / "config.yaml") == load_settings()
    assert not (mapped / "graph.g2o").exists()


def test_names_stay_text(mapped):
    page = (mapped / "report.html").read_text("utf-8")
    assert "<img src=x>" not in page and "&lt;img src=x&gt;&amp;é" in page
    assert rows(mapped / "frames.csv")[0]["name"] == f"'{ODD}0.jpg"


def test_localising_leaves_the_map_as_it_was(images, mapped, cli, tmp_path):
    map_path = mapped.with_name("town.map")
    before = map_path.read_bytes()
    cli("run", images, "--out", tmp_path, "--map", map_path, "--localise", "--recording", "second")
    loops = rows(tmp_path / "loops.csv")
    assert len(loops) > 100
    assert {(row["query_recording"], row["match_recording"]) for row in loops} == {("second", "first")}
    assert map_path.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_valid_partial_results(images, tmp_path, number):
    long, out, files = tmp_path / "long", tmp_path / "out", sorted(images.iterdir())
    long.mkdir()
    for index in range(5000):
        (long / f"{index}.jpg").symlink_to(files[index % len(files)])
    command = [sys.executable, "-m", "vpr", "run", long, "--out", out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not ((out / "frames.csv").exists() and rows(out / "frames.csv")):
            time.sleep(0.02)
        process.send_signal(number)
        printed, errors = process.communicate()
    summary = read_json(out / "summary.json")
    assert (process.returncode, errors, summary["complete"]) == (128 + number, "", False)
    assert 0 < summary["frames"] == len(rows(out / "frames.csv")) < 4000
    assert "partial" in printed and "partial" in (out / "report.html").read_text("utf-8")


def test_bad_input_gets_one_line_and_loses_nothing(images, mapped, cli, tmp_path):
    out, source = shutil.copytree(mapped, tmp_path / "out"), tmp_path / "source"
    assert "does not exist" in cli("run", source, "--out", out, "--map", tmp_path / "new.map", fails=True)
    source.mkdir()
    (source / "1.png").write_bytes(b"")
    assert "1.png" in cli("run", source, "--out", out, fails=True)
    assert "existing map" in cli("run", images, "--localise", fails=True)
    assert "no map at" in cli("run", images, "--localise", "--map", tmp_path / "new.map", fails=True)
    assert rows(out / "loops.csv") == rows(mapped / "loops.csv")
    assert not (tmp_path / "new.map").exists()

    cv2.imwrite(str(source / "1.png"), np.zeros((240, 320), np.uint8))
    assert "no usable frame (blank: 1)" in cli("run", source, "--out", out, fails=True)
    whole = cv2.imencode(".png", cv2.imread(str(next(images.glob("*1.jpg")))))[1].tobytes()
    (source / "1.png").write_bytes(whole[:-2000])
    assert "cut short" in cli("run", source, "--out", out, fails=True)
    assert rows(out / "loops.csv") == rows(mapped / "loops.csv")


@pytest.mark.parametrize("command", ["encode", "query"])
def test_unreadable_images_cost_no_earlier_results(images, mapped, cli, tmp_path, command):
    source, out = tmp_path / "source", tmp_path / "out"
    source.mkdir()
    shutil.copy(next(images.glob("*1.jpg")), source / "1.jpg")
    arguments = [command, *[mapped.with_name("town.map")] * (command == "query"), source, "--out", out]
    cli(*arguments)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    (source / "1.jpg").write_bytes(b"not a picture")
    assert "1.jpg" in cli(*arguments, fails=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_blank_frames_at_the_start_keep_their_rows(images, cli, tmp_path):
    for index in range(3):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.zeros((240, 320), np.uint8))
    shutil.copy(next(images.glob("*1.jpg")), tmp_path / "3.jpg")
    cli("run", tmp_path, "--out", tmp_path / "out")
    assert [row["gate"] for row in rows(tmp_path / "out/frames.csv")] == ["blank"] * 3 + ["recent"]


def test_a_map_that_cannot_grow_keeps_the_results_so_far(images, cli, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    message = cli("run", images, "--out", tmp_path, "--map", tmp_path / "a.map", fails=True, preexec_fn=limit)
    summary = read_json(tmp_path / "summary.json")
    assert "a.map" in message
    assert summary["frames"] == len(rows(tmp_path / "frames.csv")) > 0
    assert (tmp_path / "report.html").exists()
