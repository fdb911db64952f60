"""The C++ client, compiled and run on real frames."""

import csv
import json
import multiprocessing
import os
import select
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pytest

import vpr
from vpr.geometry import camera_matrix, pose_vector

OPENCV = Path("/usr/include/opencv4")
STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Werror"


@pytest.fixture(scope="module")
def folder(cli, require):
    require(
        shutil.which("cmake") and (OPENCV / "opencv2/imgcodecs.hpp").exists(), "CMake and OpenCV's headers"
    )
    return cli("serve", "--cpp").strip()


def relay(listener, server, passes_memory):
    """Stands between one client and the server, as a forwarded socket does. Returns the bytes carried."""
    with listener.accept()[0] as client:
        carried = 0
        while ready := select.select([client, server], [], [], 120)[0]:
            data, descriptors, *_ = socket.recv_fds(ready[0], 1 << 16, 1)
            if not data:
                break
            other = server if ready[0] is client else client
            socket.send_fds(other, [data[:1]], descriptors if passes_memory else [])
            other.sendall(data[1:])
            carried += len(data)
            for descriptor in descriptors:
                os.close(descriptor)
    return carried


def relayed(command, servers, passes_memory):
    """The command's output and the bytes that it took, with a new server."""
    server = servers.start()
    with (
        TemporaryDirectory() as home,
        socket.socket(socket.AF_UNIX) as listener,
        ThreadPoolExecutor() as pool,
    ):
        listener.bind(f"{home}/.vpr.sock")
        listener.listen()
        listener.settimeout(120)
        carried = pool.submit(relay, listener, servers.connect().socket, passes_memory)
        output = subprocess.check_output(command, env={"HOME": home}, text=True)
    server.terminate()
    server.wait()
    return output, carried.result()


def test_the_example_gives_the_loops_of_a_replay(folder, servers, data, cli, tmp_path):
    flags = f"-DCMAKE_CXX_FLAGS={STRICT} -ffast-math"
    subprocess.run(["cmake", "-S", folder, "-B", tmp_path, flags], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    (images := tmp_path / "images").mkdir()
    for lap, name in enumerate(("day_right", "night_right")):  # In colour, then grey and smaller.
        for path in sorted((data / "gardens_point" / name).glob("*.jpg"))[:80]:
            (images / f"{lap}_{path.name}").symlink_to(path)
    example = [tmp_path / "vpr_example", *sorted(images.iterdir())]
    alone = subprocess.run(example, env=servers.environment, capture_output=True, text=True)
    assert alone.returncode == 1 and "start `vpr serve`" in alone.stderr

    cli("run", images, "--out", tmp_path / "out")
    replayed = list(csv.DictReader((tmp_path / "out/loops.csv").read_text().splitlines()))
    assert len(replayed) > 40
    for passes_memory in (True, False):
        output, carried = relayed(example, servers, passes_memory)
        assert (carried < 1 << 20) == passes_memory
        for ours, theirs in zip(csv.DictReader(output.split()), replayed, strict=True):
            assert (ours["query_id"], ours["match_id"]) == (theirs["query_id"], theirs["match_id"])
            assert float(ours["score"]) == pytest.approx(float(theirs["score"]), abs=1e-3)


def as_printed(query, match, map_pose):
    constraint = match.constraint
    edge = constraint and constraint.body

    def listed(array, convert=np.ravel):
        return [] if array is None else convert(array).tolist()

    measured = [int(constraint.has_scale), constraint.inliers] if constraint else [0, 0]
    return {
        "pose": listed(constraint and constraint.pose, pose_vector),
        "information": listed(constraint and constraint.information),
        "body_pose": listed(edge and edge.pose, pose_vector),
        "body_information": listed(edge and edge.information),
        "map_pose": listed(map_pose, pose_vector),
        "numbers": [match.match_stamp, match.score, *measured, 1, int(match.sensor == "front")],
        "ids": [query, match.match_id],
    }


def from_python(rows, intrinsics):
    camera = vpr.Camera(camera_matrix(*intrinsics), np.array([0.001, 0, 0, 0]), body_from_camera=np.eye(4))
    expected, gps = [], (47.5, 8.25, 400, 50)
    with vpr.LoopDetector.from_preset(overrides={"graph.max_vertices": 0}) as detector:
        for id, (file, depth, (stamp, *pose)) in enumerate(rows, 1 << 60):
            image, metres = cv2.imread(str(file)), cv2.imread(str(depth), -1) / 1024
            frame = vpr.Frame(image, stamp, id, pose, gps, metres, camera=camera, sensor="front")
            if (result := detector.process_frame(frame)).loop:
                expected.append(as_printed(id, result.loop, result.map_pose))
            if id % 32 == 31:
                (found,) = detector.locate(image, 1, gps, camera=camera)
                expected.append(as_printed(-1, found, found.map_pose))
    return expected


def in_a_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def test_every_field_goes_there_and_back_as_in_python(folder, servers, data, tmp_path):
    source, libraries = Path(__file__).with_name("every_field.cpp"), ["-lopencv_core", "-lopencv_imgcodecs"]
    compiler = ["c++", "-std=c++11", *STRICT.split(), "-I", folder, "-isystem", OPENCV]
    subprocess.run([*compiler, source, *libraries, "-o", tmp_path / "client"], check=True)
    flat = data / "streams/flat"
    files = (sorted((flat / kind).iterdir()) for kind in ("images", "depth"))
    rows = list(zip(*files, np.loadtxt(flat / "poses.tum").tolist(), strict=True))
    intrinsics = np.loadtxt(flat / "intrinsics.txt").tolist()
    # A kernel that was just compiled rounds otherwise than a cached one, so both sides load theirs.
    in_a_new_process(from_python, rows, intrinsics)
    servers.start("--set", "graph.max_vertices=0")  # Optimised poses depend on the timing of a thread.
    done = subprocess.run(
        [tmp_path / "client", servers.path, *map(str, intrinsics)],
        input="\n".join(" ".join(map(str, (image, depth, *numbers))) for image, depth, numbers in rows),
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr.startswith("vpr: nothing is being saved")

    expected = in_a_new_process(from_python, rows, intrinsics)
    assert all(any(match[key] for match in expected) for key in expected[0])
    for ours, theirs in zip(map(json.loads, done.stdout.splitlines()), expected, strict=True):
        assert ours.pop("ids") == theirs.pop("ids")
        assert ours == {key: pytest.approx(values, rel=1e-4, abs=1e-6) for key, values in theirs.items()}
