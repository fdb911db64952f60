"""`vpr eval` at the size of Pitts250k, and what the descriptor cache costs."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from benchmarks.harness import Row, command_seconds

import vpr
from vpr.evaluation.workers import describe_files

DIMENSION = 4096  # The published size of whitened DenseVLAD.


def measure(data: Path, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_CACHE_HOME=name):
        work = Path(name)
        yield from _cache(data)
        london = (
            "eval",
            data / "msls_london",
            "--out",
            work / "london",
            "--set",
            "evaluation.cache_gigabytes=0",
        )
        yield Row("vpr eval, 1,000 by 500 London images, all cores", command_seconds(*london), "s")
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
        with path.open("wb") as file:  # In pieces: a child's peak memory counts its parent's.
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, DIMENSION)}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, count, 1000):
                file.write(rng.standard_normal((min(1000, count - start), DIMENSION), np.float32).data)
    command = [sys.executable, "-m", "vpr", "eval", split, "--descriptors", *files, "--out", work / "out"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    name = f"vpr eval, {sizes[0]:,} by {sizes[1]:,} by {DIMENSION:,} floats"
    cpu = usage.ru_utime + usage.ru_stime
    yield Row(f"{name}, all cores", time.perf_counter() - start, "s", f"{cpu:.0f} s of CPU; target 120")
    yield Row(f"{name}, peak memory", usage.ru_maxrss * 1024 / 1e9, "GB", "target 4")
