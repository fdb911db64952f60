"""What `vpr eval` and `vpr query` cost for each image, what the cache adds, and the size of Pitts250k."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from benchmarks.harness import Row, command_cost, in_orbs, photographs

import vpr
from vpr.evaluation.workers.cache import cache_path
from vpr.evaluation.workers.describer import describe_files
from vpr.jobs import maps
from vpr.jobs.query import image_files, query_map
from vpr.jobs.retrieval import evaluate_dataset

DIMENSION = 4096  # The published size of whitened DenseVLAD.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_CACHE_HOME=name):
        work = Path(name)
        yield from _each_image(data, work, 200)
        yield from _cache(data)
        split, sizes = ("pitts30k", (10_000, 6816)) if quick else ("pitts250k", (83_952, 8280))
        yield from _from_descriptors(data / f"splits/{split}_test.mat", sizes, work)


def _each_image(data: Path, work: Path, count: int) -> Iterator[Row]:
    """CPU time on all threads, with the report but without start-up. Places and queries alternate."""
    images, places, queries = photographs(data, (640, 480), 2 * count), work / "places", work / "queries"
    for folder, own in ((places, images[::2]), (queries, images[1::2])):
        folder.mkdir()
        for index, image in enumerate(own):
            cv2.imwrite(str(folder / f"{index}.jpg"), image)
    maps.build([places], work / "site.map")
    orb, settings = cv2.ORB_create(1000), vpr.Settings()
    unranked = vpr.load_settings(overrides={"evaluation.rerank": 0})

    def evaluate(settings: vpr.Settings) -> None:
        shutil.rmtree(cache_path().parent, ignore_errors=True)
        evaluate_dataset(places, settings, work / "eval", queries=queries)

    cases = {
        "one ORB": (count, lambda: [orb.detectAndCompute(image, None) for image in images[::2]]),
        "vpr eval, each 640x480 JPEG, place or query": (2 * count, lambda: evaluate(settings)),
        "  without re-ranking": (2 * count, lambda: evaluate(unranked)),
        "vpr query, each 640x480 JPEG": (
            count,
            lambda: query_map(work / "site.map", image_files([queries]), settings, out=work / "query"),
        ),
    }
    best = dict.fromkeys(cases, np.inf)
    for name, (each, run) in [*cases.items()] * 3:
        start = time.process_time()
        run()
        best[name] = min(best[name], 1000 * (time.process_time() - start) / each)
    yield from (in_orbs(name, cost, best["one ORB"]) for name, cost in best.items())


def _cache(data: Path) -> Iterator[Row]:
    encoder, paths = vpr.Encoder.from_preset("fast"), sorted((data / "msls_london/database").iterdir())
    cases = {"warm-up": 0, "without the cache": 0, "filling the cache": 10, "from the cache": 10}
    for case, gigabytes in cases.items():
        settings = vpr.load_settings(overrides={"evaluation": {"threads": 1, "cache_gigabytes": gigabytes}})
        start = time.process_time()
        count = sum(1 for _ in describe_files(encoder, paths, settings))
        if case != "warm-up":
            yield Row(f"read and describe a file, {case}", 1000 * (time.process_time() - start) / count, "ms")


def _from_descriptors(split: Path, sizes: tuple[int, int], work: Path) -> Iterator[Row]:
    """The real split with random vectors: the cost of an exact search does not depend on their values."""
    rng, files = np.random.default_rng(0), (work / "database.npy", work / "queries.npy")
    for path, count in zip(files, sizes, strict=True):
        np.save(path, rng.standard_normal((count, DIMENSION), np.float32))
    seconds, megabytes = command_cost("eval", split, "--descriptors", *files, "--out", work / "out")
    name = f"vpr eval, {sizes[0]:,} by {sizes[1]:,} by {DIMENSION:,} floats"
    yield Row(f"{name}, all cores", seconds, "s", "target 120")
    yield Row(f"{name}, peak memory", megabytes / 1000, "GB", "target 4")
