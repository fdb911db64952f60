"""`vpr eval` at the size of Pitts250k, and what the descriptor cache costs."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from benchmarks.harness import Row, command_cost

import vpr
from vpr.evaluation.workers.describer import describe_files

DIMENSION = 4096  # The published size of whitened DenseVLAD.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_CACHE_HOME=name):
        work = Path(name)
        yield from _cache(data)
        split, sizes = ("pitts30k", (10_000, 6816)) if quick else ("pitts250k", (83_952, 8280))
        yield from _from_descriptors(data / f"splits/{split}_test.mat", sizes, work)


def _cache(data: Path) -> Iterator[Row]:
    encoder, paths = vpr.Encoder.from_preset("fast"), sorted((data / "msls_london/database").iterdir())
    cases = {"warm-up": 0, "without the cache": 0, "filling the cache": 10, "from the cache": 10}
    for case, gigabytes in cases.items():
        settings = vpr.load_settings(overrides={"evaluation": {"threads": 1, "cache_gigabytes": gigabytes}})
        start = time.perf_counter()
        count = sum(1 for _ in describe_files(encoder, paths, settings))
        if case != "warm-up":
            yield Row(f"read and describe a file, {case}", 1000 * (time.perf_counter() - start) / count, "ms")


def _from_descriptors(split: Path, sizes: tuple[int, int], work: Path) -> Iterator[Row]:
    """The real split with random vectors: the cost of an exact search does not depend on their values."""
    rng, files = np.random.default_rng(0), (work / "database.npy", work / "queries.npy")
    for path, count in zip(files, sizes, strict=True):
        np.save(path, rng.standard_normal((count, DIMENSION), np.float32))
    seconds, megabytes = command_cost("eval", split, "--descriptors", *files, "--out", work / "out")
    name = f"vpr eval, {sizes[0]:,} by {sizes[1]:,} by {DIMENSION:,} floats"
    yield Row(f"{name}, all cores", seconds, "s", "target 120")
    yield Row(f"{name}, peak memory", megabytes / 1000, "GB", "target 4")
