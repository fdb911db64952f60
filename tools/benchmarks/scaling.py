"""Each feature on a usual input and on ten times as much: neither time nor memory should grow faster."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from benchmarks.harness import Row, command_cost

from tests.replay.support import PIXEL, write_run
from vpr import Frame, GpsFix
from vpr.demo.recording import record_bag
from vpr.geometry import as_pose
from vpr.report.trajectory import write_tum

Commands = dict[str, list]


def _settings(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("--set", assignment)]


def _link(folder: Path, source: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    for path in sorted(source.glob("*.jpg"))[:count]:
        (folder / path.name).symlink_to(path)
    return folder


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
    photos = _link(folder / "set/database", data / "msls_london/database", count)
    queries = _link(folder / "set/queries", data / "msls_london/queries", count // 2)
    dataset, site, vectors = folder / "set", folder / "site.map", folder / "vectors"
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


def _costs(data: Path, folder: Path, count: int) -> Iterator[tuple[str, tuple[float, float]]]:
    for prepare in (_streams, _collections, _scores):
        for name, arguments in prepare(data, folder, count).items():
            yield name, command_cost(*arguments, XDG_CACHE_HOME=str(folder / "cache"))
            shutil.rmtree(folder / "cache", ignore_errors=True)


def measure(data: Path, quick: bool) -> Iterator[Row]:
    count = 30 if quick else 100
    with TemporaryDirectory() as scratch:
        dict(_costs(data, Path(scratch, "compiling"), 30))
        small = dict(_costs(data, Path(scratch, "small"), count))
        for name, (seconds, megabytes) in _costs(data, Path(scratch, "large"), 10 * count):
            before, held = small[name]
            remark = f"{before:.1f} to {seconds:.1f} s; {held:.0f} to {megabytes:.0f} MB"
            yield Row(f"vpr {name}", seconds / before, "times", remark)
