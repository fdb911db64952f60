"""Each command on a usual input and on ten times as much: neither time nor memory should grow faster."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from benchmarks.harness import Row, command_cost


def _costs(data: Path, folder: Path, count: int) -> Iterator[tuple[str, tuple[float, float]]]:
    parts = {"set/database": "msls_london/database", "set/queries": "msls_london/queries"}
    for name, source in (parts | {"walk": "lip6_outdoor/images"}).items():
        (folder / name).mkdir(parents=True)
        for path in sorted((data / source).glob("*.jpg"))[: count // 2 if "queries" in name else count]:
            (folder / name / path.name).symlink_to(path)
    np.save(folder / "truth.npy", np.eye(count, k=-count // 2))
    photos, queries, site = folder / "set/database", folder / "set/queries", folder / "site.map"
    commands = {
        "run": ["run", folder / "walk", "--out", folder / "run"],
        "eval-loops": ["eval-loops", folder / "run", "--truth", folder / "truth.npy"],
        "encode": ["encode", photos, "--out", folder / "encode"],
        "eval": ["eval", folder / "set", "--out", folder / "eval"],
        "train": ["train", photos, "--out", folder / "train"],
        "map build": ["map", "build", photos, "--map", site],
        "map merge": ["map", "merge", site, "--map", folder / "merged.map"],
        "map export": ["map", "export", site, "--out", folder / "export"],
        "query": ["query", site, queries, "--out", folder / "query"],
    }
    for name, arguments in commands.items():
        yield name, command_cost(*arguments, XDG_CACHE_HOME=str(folder / "cache"))
        shutil.rmtree(folder / "cache", ignore_errors=True)


def measure(data: Path, quick: bool) -> Iterator[Row]:
    count = 30 if quick else 100
    with TemporaryDirectory() as scratch:
        small, large = (dict(_costs(data, Path(scratch, str(size)), size)) for size in (count, 10 * count))
    for name, (seconds, megabytes) in large.items():
        before = "{:.1f} s and {:.0f} MB for {}".format(*small[name], count)
        yield Row(
            f"vpr {name}, {10 * count:,} images, all cores", seconds, "s", f"{megabytes:.0f} MB; {before}"
        )
