"""Each feature on a usual input and on ten times as much: neither time nor memory should grow faster."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest import mock

import cv2
import numpy as np
from benchmarks.harness import Row, command_cost

from tests.jobs.support import PIXEL, write_run
from tests.serve.conftest import Client
from tests.sources.test_packets import ENCODERS, as_bag, encode, messages
from vpr import Frame, GpsFix, LoopDetector
from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag
from vpr.evaluation.workers.cache import cache_path
from vpr.geometry import as_pose
from vpr.parallel import ahead
from vpr.report.trajectory import write_tum

Commands = dict[str, list]
Costs = Iterator[tuple[str, tuple[float, float]]]  # Seconds and megabytes, by name.


def _settings(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("--set", assignment)]


def _link(folder: Path, source: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    for path in sorted(source.glob("*.jpg"))[:count]:
        (folder / path.name).symlink_to(path)
    return folder


def _london(data: Path, folder: Path, count: int) -> Path:
    _link(folder / "database", data / "msls_london/database", count)
    return _link(folder / "queries", data / "msls_london/queries", count // 2).parent


def _streams(data: Path, folder: Path, count: int) -> Commands:
    walk = _link(folder / "walk", data / "lip6_outdoor/images", count)
    paths, site = sorted(walk.iterdir()), folder / "walk.map"
    images = [cv2.imread(str(path)) for path in paths]
    video = cv2.VideoWriter(
        str(folder / "walk.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 1, images[0].shape[1::-1]
    )
    for image in images:
        video.write(image)
    video.release()
    for storage in ("ros1", "sqlite3", "mcap"):
        frames = (Frame(image, 1e9 + index) for index, image in enumerate(images))
        record_bag(frames, folder / f"{storage}.bag", storage)
    with (folder / "ros1.bag").open("rb") as whole:
        (folder / "cut.bag").write_bytes(whole.read()[:-20_000])
    table = folder / "positions.csv"
    rows = (f"{path.name},{index % 500},0,48,{index % 500 * 1e-5}\n" for index, path in enumerate(paths))
    table.write_text("image,x,y,latitude,longitude\n" + "".join(rows))
    runs = {
        "a folder, into a map": [walk, "--map", site],
        "localising in that map": [walk, "--map", site, "--localise"],
        "a map a tenth as large as the run": [walk, *_settings(f"database.capacity={count // 10}")],
        "poses and geotags": [walk, "--poses", table, *_settings(f"source.geotags={table}")],
        "a video": [folder / "walk.avi"],
        **{f"a {kind} bag": [folder / f"{kind}.bag"] for kind in ("ros1", "sqlite3", "mcap", "cut")},
        **{f"preset {preset}": [walk, "--preset", preset] for preset in ("sde", "multivlad", "densevlad")},
    }
    commands = {f"run, {name}": ["run", *rest, "--out", folder / "run"] for name, rest in runs.items()}
    laps = ["--laps", count / 100 * 1.2, "--rate", 2]
    return commands | {"demo: depth, metric loops, the graph": ["demo", *laps, "--out", folder / "demo"]}


def _collections(data: Path, folder: Path, count: int) -> Commands:
    dataset, site, vectors = _london(data, folder / "set", count), folder / "site.map", folder / "vectors"
    photos, queries = dataset / "database", dataset / "queries"
    trainings = {
        "": [],
        " with whitening": _settings("encoder.whiten=16"),
        " --adapt": ["--adapt"],
        " fisher": _settings("encoder.aggregation=fisher", "encoder.words=16"),
    }
    evaluations = {
        "": [],
        " --descriptors": ["--descriptors", vectors / "database.npy", vectors / "queries.npy"],
        " with tiles": ["--preset", "multivlad"],
        " with adapted centres": _settings("evaluation.adapt=true"),
        " asmk": _settings("encoder.aggregation=asmk"),
    }
    return {
        "encode": ["encode", dataset, "--out", vectors],
        **{f"eval{k}": ["eval", dataset, *rest, "--out", folder / "eval"] for k, rest in evaluations.items()},
        "compare": ["compare", dataset, "fast", "sde", "--out", folder / "compare"],
        **{f"train{k}": ["train", photos, *rest, "--out", folder / "train"] for k, rest in trainings.items()},
        "map build": ["map", "build", photos, "--map", site],
        "map build, again": ["map", "build", photos, "--map", site],
        "map info": ["map", "info", site],
        "map merge": ["map", "merge", site, "--map", folder / "merged.map"],
        "map export": ["map", "export", site, "--out", folder / "export"],
        "query": ["query", site, queries, "--out", folder / "query"],
    }


def _scores(data: Path, folder: Path, count: int) -> Commands:
    """Made-up results of two laps of a circle, a hundred times as long as the other inputs."""
    lap, run = 50 * count, folder / "scored"
    angles = np.arange(2 * lap) * 2 * np.pi / lap
    points = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * lap / 6
    frames = [
        Frame(PIXEL, float(index), index, as_pose(point), GpsFix(*point[:2] * 1e-5))
        for index, point in enumerate(points)
    ]
    write_run(run, frames, {index: (index - lap, 0.6) for index in range(lap, 2 * lap)})
    write_tum(folder / "truth.tum", [frame.stamp for frame in frames], [frame.pose for frame in frames])
    return {
        "eval-loops --poses": ["eval-loops", run, "--poses", folder / "truth.tum"],
        "eval-loops --gps": ["eval-loops", run, "--gps"],
        "calibrate": ["calibrate", run],
    }


def _pairs_and_video(data: Path, folder: Path, count: int) -> Commands:
    walk, bag = _link(folder / "photos", data / "lip6_outdoor/images", count), folder / "video.bag"
    packets = encode([cv2.imread(str(path)) for path in sorted(walk.iterdir())], *ENCODERS["h264"])
    as_bag(bag, "mcap", messages(packets, "h264"))
    return {
        "pairs": ["pairs", walk, "--out", folder / "pairs"],
        "run, an H.264 topic": ["run", bag, "--out", folder / "video"],
    }


def _merges(data: Path, folder: Path, count: int) -> Commands:
    """A rendered drive with depth and odometry, dealt out to two robots, or to one for each 25 frames."""
    drive, commands = Drive(3, (320, 240), laps=count / 200), {}
    frames = [replace(frame, gps=None) for frame in ahead(drive.__getitem__, range(min(count, len(drive))))]
    fleets = {
        "two robots": [frames[::2], frames[1::2]],
        "ten times as many robots": [frames[start : start + 25] for start in range(0, len(frames), 25)],
    }
    for name, fleet in fleets.items():
        maps = [folder / f"{name} {number}.map" for number in range(len(fleet))]
        for path, own in zip(maps, fleet, strict=True):
            with LoopDetector(map_path=path) as detector:
                for frame in own:
                    detector.process_frame(frame)
        commands[f"map merge, {name}"] = ["map", "merge", *maps, "--map", folder / f"{name}.map"]
    return commands


def _with_network(name: str, options: list[str], data: Path, folder: Path, count: int) -> Commands:
    walk = _link(folder / name / "walk", data / "lip6_outdoor/images", count)
    dataset = _london(data, folder / name / "set", count)
    return {
        f"run, {name}": ["run", walk, *options, "--out", folder / name / "run"],
        f"eval, {name}": ["eval", dataset, *options, "--out", folder / name / "eval"],
    }


def _learned(data: Path, folder: Path, count: int) -> Commands:
    """A fifth as many images, as each costs so much more."""
    return _with_network("preset learned", ["--preset", "learned"], data, folder, count // 5)


def _onnx(data: Path, folder: Path, count: int) -> Commands:
    """One random convolution, so that our share of the time shows."""
    from onnx import TensorProto, helper, numpy_helper, save

    kernel = np.random.default_rng(0).normal(size=(256, 3, 14, 14)).astype(np.float32)
    nodes = [
        helper.make_node("Conv", ["image", "kernel"], ["cells"], strides=[14, 14]),
        helper.make_node("GlobalMaxPool", ["cells"], ["vector"]),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 3, 224, 224))
    vector = helper.make_tensor_value_info("vector", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "net", [image], [vector], [numpy_helper.from_array(kernel, "kernel")])
    save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        folder / "net.onnx",
    )
    options = _settings("encoder.features=onnx", f"encoder.network.name={folder / 'net.onnx'}")
    return _with_network("an ONNX network", options, data, folder, count)


def _commands(prepare: Callable[[Path, Path, int], Commands], data: Path, folder: Path, count: int) -> Costs:
    for name, arguments in prepare(data, folder, count).items():
        yield name, command_cost(*arguments)
        cache_path().unlink(missing_ok=True)


def _dask(data: Path, folder: Path, count: int) -> Costs:
    """Two workers on this machine. The memory is the command's own."""
    from distributed import LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        dataset, remote = _london(data, folder / "set", count), ["--scheduler", cluster.scheduler_address]
        commands = {
            "eval on Dask": ["eval", dataset, *remote, "--out", folder / "eval"],
            "map build on Dask": [
                "map",
                "build",
                dataset / "database",
                *remote,
                "--map",
                folder / "site.map",
            ],
        }
        yield from _commands(lambda *_: commands, data, folder, count)


def _served(data: Path, folder: Path, count: int) -> Costs:
    paths, socket = sorted((data / "lip6_outdoor/images").glob("*.jpg"))[:count], folder / "socket"
    start = time.perf_counter()
    command = [sys.executable, "-m", "vpr", "serve", "--socket", socket, "--map", folder / "site.map"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            with closing(Client(socket)) as client:
                client.ask("open")
                for path in paths:
                    assert "id" in (reply := client.send(cv2.imread(str(path)))[0]), reply
            kibibytes = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        finally:
            server.terminate()
            server.communicate()
    yield "serve, into a map", (time.perf_counter() - start, int(kibibytes) * 1024 / 1e6)


_PREPARERS = _streams, _collections, _scores, _pairs_and_video, _merges, _learned, _onnx
GROUPS = {
    **{prepare.__name__.lstrip("_"): partial(_commands, prepare) for prepare in _PREPARERS},
    "dask": _dask,
    "serve": _served,
}


def measure(data: Path, quick: bool) -> Iterator[Row]:
    """VPR_SCALING may name some of the GROUPS, as in VPR_SCALING="merges serve"."""
    count, home = 30 if quick else 100, cache_path().parents[1]
    # Descriptors are cached apart and forgotten; kernels and networks stay where they are.
    kept = {"NUMBA_CACHE_DIR": str(home), "HF_HOME": str(home / "huggingface")} | os.environ
    with TemporaryDirectory() as scratch, mock.patch.dict(os.environ, kept, XDG_CACHE_HOME=scratch):
        for group in os.environ.get("VPR_SCALING", "").split() or GROUPS:
            sizes = 30, count, 10 * count  # The first is only for compiling.
            _, small, large = (dict(GROUPS[group](data, Path(mkdtemp(dir=scratch)), size)) for size in sizes)
            for name, (seconds, megabytes) in large.items():
                before, held = small[name]
                remark = f"{before:.1f} to {seconds:.1f} s; {held:.0f} to {megabytes:.0f} MB"
                yield Row(f"vpr {name}", seconds / before, "times", remark)
