"""The database: search and saving, maps of up to a million places, and a soak at a fixed capacity.

A map holds 1,200 real descriptors (Gardens Point day_left and the London database; 200 in the smallest map)
spread among distractors. A distractor is the normalised sum of two real descriptors, drawn from about 11,500
random crops of the tower, Lip6, London database and training photos. The queries are real revisits.

The million-place map takes 17 GB of disk and most of the time. If $VPR_MAPS names a folder, the maps are kept
there, and a later run only searches them.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np
from benchmarks.harness import Row, frames, mean_milliseconds, milliseconds, one_orb
from threadpoolctl import threadpool_limits

import vpr
from vpr.config.database import DatabaseSettings
from vpr.database.mapfile import required_encoder
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.thumbnail import THUMBNAIL, make_thumbnail
from vpr.encoding.description import Description
from vpr.geometry import camera_matrix

QUERIES = {
    "day": "gardens_point/day_right",
    "London": "msls_london/queries",
    "night": "gardens_point/night_right",
}
REAL = ("gardens_point/day_left", "msls_london/database")
CROPPED = ("tower", "lip6_outdoor", "training_photos", "msls_london/database")
CANDIDATES = 32


def photos(folder: Path) -> Iterator[np.ndarray]:
    return (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.rglob("*.jpg")))


def crops(image: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    for direction in (1, -1, 1, -1):
        share = random.uniform(0.5, 0.9)
        top, left = (random.uniform(0, 1 - share, 2) * image.shape).astype(int)
        height, width = (share * np.array(image.shape)).astype(int)
        yield np.ascontiguousarray(image[top : top + height, left : left + width][:, ::direction])


def encode_pool(data: Path, folder: Path) -> None:
    """Write the real descriptors, then the crops', and the queries less their set's mean."""
    encoder, random = vpr.Encoder.from_preset(), np.random.default_rng(0)
    pool = [encoder.encode(image) for name in REAL for image in photos(data / name)]
    real = len(pool)
    pool += [
        encoder.encode(crop) for name in CROPPED for im in photos(data / name) for crop in crops(im, random)
    ]
    sets = {
        name: np.stack([encoder.encode(im) for im in photos(data / part)]) for name, part in QUERIES.items()
    }
    np.array(pool).tofile(folder / "pool")
    np.savez(
        folder / "queries.npz", real=real, **{name: rows - rows.mean(axis=0) for name, rows in sets.items()}
    )


def build(folder: Path, size: int) -> None:
    """Write the map and each query's five best places by brute force."""
    encoder, random = vpr.Encoder.from_preset(), np.random.default_rng(size)
    sets = dict(np.load(folder / "queries.npz"))
    real, queries = int(sets.pop("real")), np.concatenate(list(sets.values()))
    row_bytes = 4 * encoder.dimension
    total = (folder / "pool").stat().st_size // row_bytes
    parents = random.integers(real, total, (size, 2))
    used = real if size >= 2 * real else size // 5
    parents[np.arange(used) * size // used] = np.arange(used)[:, None]
    lengths = np.empty(size, np.float32)
    start = time.process_time()
    # The pool is read from its file, so that it does not count as the database's memory.
    with (
        (folder / "pool").open("rb") as pool,
        PlaceDatabase(DatabaseSettings(capacity=size), encoder, folder / f"{size}.map") as database,
    ):
        for number, pair in enumerate(parents.tolist()):
            one, other = (
                np.frombuffer(os.pread(pool.fileno(), row_bytes, row * row_bytes), np.float32) for row in pair
            )
            vector = one + other
            lengths[number] = np.linalg.norm(vector)
            gps = vpr.GpsFix(51 + number // 1000 * 1e-4, number % 1000 * 1.6e-4)  # A grid of 11 m.
            database.add(
                Place(number, "city", gps=gps, progress=number), Description(vector[None] / lengths[number])
            )
        database.settle()
    cost = time.process_time() - start, peak_megabytes()
    products = queries @ np.memmap(folder / "pool", np.float32, "r").reshape(total, -1).T
    first, second = parents.T.copy()
    best = [np.argpartition((row[first] + row[second]) / lengths, -5)[-5:].copy() for row in products]
    np.savez(folder / f"{size}.npz", best=best, is_real=first < real, cost=cost)


def search(data: Path, folder: Path, size: int) -> list[Row]:
    sets, truth = dict(np.load(folder / "queries.npz")), dict(np.load(folder / f"{size}.npz"))
    queries = np.concatenate([sets[name] for name in QUERIES])
    names = np.repeat(list(QUERIES), [len(sets[name]) for name in QUERIES])
    path, orb = folder / f"{size}.map", one_orb(frames(data / QUERIES["day"], step=10))
    encoder, start = required_encoder(path), time.perf_counter()
    with PlaceDatabase(DatabaseSettings(), encoder, path, read_only=True) as database:
        opening = time.perf_counter() - start
        database.search(-queries[0], CANDIDATES)
        # One round, as a second would find its shortlists in memory.
        start = time.thread_time()
        found = np.array([database.search(query, CANDIDATES)[0][0] for query in queries])
        cost = 1000 * (time.thread_time() - start) / len(queries)
        # The exact best is that of the vectors as they are stored, which is among the five best unrounded.
        pairs = zip(queries, truth["best"], strict=True)
        exact = np.array([keys[database.similarities(query, keys).argmax()] for query, keys in pairs])
        middle = database.get(size // 2).gps
        prior = mean_milliseconds(
            lambda query: database.search(query, CANDIDATES, among=database.near(middle, 100)), queries[::16]
        )
    hit, real = found == exact, truth["is_real"][exact]
    parts = ", ".join(f"{name} {100 * hit[names == name].mean():.1f}" for name in QUERIES)
    label = f"{size:,} places:"
    return [
        Row(f"{label} search", cost, "ms", f"{cost / orb:.2f} ORB; {prior:.2f} ms within 100 m of a fix"),
        Row(
            f"{label} exact best found",
            100 * hit.mean(),
            "%",
            f"{parts}; {100 * hit[real].mean():.1f} where it is real",
        ),
        Row(f"{label} peak memory", peak_megabytes(), "MB", f"{truth['cost'][1]:.0f} MB while it was built"),
        Row(f"{label} opening", opening, "s", f"built in {truth['cost'][0]:.0f} s of CPU time"),
    ]


def status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def peak_megabytes() -> float:
    return status_megabytes("VmHWM")


def on_one_thread(work, *arguments):
    import faiss  # noqa: F401  Loaded first, so that the limit reaches its threads.

    cv2.setNumThreads(1)
    with threadpool_limits(1):
        return work(*arguments)


def in_fresh_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(on_one_thread, work, *arguments).result()


def drive(data: Path, encoder: vpr.Encoder) -> list[tuple[Description, dict[str, bytes]]]:
    images = frames(data / "gardens_point/day_left")
    return [(encoder.describe(image), {THUMBNAIL: make_thumbnail(image)}) for image in images]


def step(database: PlaceDatabase, views: list, number: int) -> None:
    """What the detector asks of the database for a frame. Each lap's vectors are shifted to be new ones."""
    view, attachments = views[number % len(views)]
    vectors = np.roll(view.vectors, number // len(views), axis=1)
    for key in database.search(vectors[0], CANDIDATES, hidden=range(number - 50, number))[0]:
        database.get(key)
        database.landmarks(key)
    place = Place(number, "drive", number / 30, np.eye(4), vpr.GpsFix(51, number * 1e-6), progress=number)
    database.add(place, Description(vectors, view.landmarks), attachments)


def soak(data: Path, folder: Path, count: int, capacity: int = 1000) -> list[Row]:
    encoder, path = vpr.Encoder.from_preset(), folder / "soak.map"
    views, tenths = drive(data, encoder), []
    with PlaceDatabase(DatabaseSettings(capacity=capacity), encoder, path) as database:
        for numbers in np.array_split(np.arange(count), 10):
            times = milliseconds(lambda number: step(database, views, int(number)), numbers)
            disk = sum(file.stat().st_size for file in folder.glob("soak.map*")) / 1e6
            tenths.append((np.median(times), np.percentile(times, 99), status_megabytes("VmRSS"), disk))
    names = ("median latency", "ms"), ("99th percentile", "ms"), ("memory", "MB"), ("file and log", "MB")
    return [
        Row(
            f"soak of {count:,} frames, capacity {capacity:,}: {name}",
            column[-1],
            unit,
            f"last tenth; second {column[1]:.2f}, worst {max(column[1:]):.2f}",
        )
        for (name, unit), column in zip(names, np.transpose(tenths), strict=True)
    ]


def reopening(data: Path, folder: Path, size: int = 10_000) -> list[Row]:
    encoder, path = vpr.Encoder.from_preset(), folder / "full.map"
    views, before = drive(data, encoder), status_megabytes("VmRSS")
    with PlaceDatabase(DatabaseSettings(), encoder, path) as database:
        for number in range(size):
            view, attachments = views[number % len(views)]
            database.add(Place(number, "drive", number / 30, np.eye(4), progress=number), view, attachments)
        database.search(view.vector, CANDIDATES)
    memory = (status_megabytes("VmRSS") - before) * 1e6 / 1024 / size
    del database
    opening = mean_milliseconds(lambda _: vpr.LoopDetector.from_preset(map_path=path).close(), [None]) / 1000
    return [
        Row(f"a detector opens a map of {size:,} places", opening, "s", "target 1"),
        Row("memory for a place", memory, "KiB", "target 32"),
    ]


def disk(data: Path, folder: Path) -> Iterator[Row]:
    """What a place adds to a map of the flat."""
    flat = data / "streams/flat"
    images = frames(flat / "images")
    poses = np.loadtxt(flat / "poses.tum")[:, 1:]
    depths = [cv2.imread(str(path), -1) / np.float32(1000) for path in sorted(flat.glob("depth/*"))]
    camera = vpr.Camera(camera_matrix(*np.loadtxt(flat / "intrinsics.txt")), body_from_camera=np.eye(4))
    vpr.LoopDetector(map_path=folder / "empty.map").close()
    for name, given, ranges in (
        ("without geometry", None, repeat(None)),
        ("with keypoints", camera, repeat(None)),
        ("with keypoints and depths", camera, depths),
    ):
        with vpr.LoopDetector(map_path=(path := folder / f"{name}.map")) as detector:
            for image, pose, depth in zip(images, poses, ranges, strict=False):
                detector.process(image, pose=pose, depth=depth, camera=given)
        size = path.stat().st_size - (folder / "empty.map").stat().st_size
        yield Row(f"file size for a place, {name}", size / 1024 / len(detector.database), "KiB")


def saving(data: Path, folder: Path) -> list[Row]:
    """In CPU time, which counts the saving thread too."""
    images = [*frames(data / "gardens_point/day_right"), *frames(data / "gardens_point/day_left")]

    def cost(path: Path | None) -> float:
        with vpr.LoopDetector.from_preset(map_path=path) as detector:
            detector.warm_up()
            start = time.process_time()
            for number, image in enumerate(images):
                detector.process(image, float(number))
            detector.database.flush()
            return (time.process_time() - start) * 1000 / len(images)

    unsaved, saved = np.min([(cost(None), cost(folder / f"saved-{turn}.map")) for turn in range(3)], axis=0)
    return [
        Row(
            "saving adds to a frame",
            100 * (saved / unsaved - 1),
            "%",
            f"{unsaved:.2f} to {saved:.2f} ms; target 10",
        )
    ]


def sizes(data: Path, folder: Path, quick: bool) -> Iterator[Row]:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "queries.npz").exists():
        in_fresh_process(encode_pool, data, folder)
    for size in (1000, 10_000) if quick else (1000, 10_000, 50_000, 1_000_000):
        if not (folder / f"{size}.npz").exists():
            for unfinished in folder.glob(f"{size}.map*"):
                unfinished.unlink()
            in_fresh_process(build, folder, size)
        yield from in_fresh_process(search, data, folder, size)


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from in_fresh_process(reopening, data, Path(scratch))
        yield from disk(data, Path(scratch))
        yield from in_fresh_process(saving, data, Path(scratch))
        yield from in_fresh_process(soak, data, Path(scratch), 20_000 if quick else 200_000)
        yield from sizes(data, Path(os.environ.get("VPR_MAPS", scratch)), quick)
