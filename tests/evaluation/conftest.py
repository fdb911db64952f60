import csv
import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import vpr
from vpr.cli.app import app


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def encoder():
    return vpr.Encoder.from_preset("fast")


def command(*arguments):
    """The command in this process, which spares its start-up."""
    app([str(argument) for argument in arguments], standalone_mode=False)


def results(folder):
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        predictions = list(csv.DictReader(file))
    return SimpleNamespace(
        metrics=json.loads((folder / "metrics.json").read_text()),
        summary=json.loads((folder / "summary.json").read_text()),
        page=(folder / "report.html").read_text("utf-8"),
        predictions=predictions,
    )


@pytest.fixture
def score(tmp_path):
    """Run `vpr eval`; `vectors` are the database's and the queries'."""

    def run(dataset, *options, vectors=None):
        if vectors is not None:
            files = tmp_path / "db.npy", tmp_path / "q.npy"
            for file, array in zip(files, vectors, strict=True):
                np.save(file, array)
            options = (*options, "--descriptors", *files)
        command("eval", dataset, "--out", tmp_path / "out", *options)
        return results(tmp_path / "out")

    return run


def ranked(size, *orders):
    """Vectors under which each query finds the database images in the order given, then the rest."""
    queries = np.tile(-1 - np.arange(size) / size, (len(orders), 1))
    for query, order in zip(queries, orders, strict=True):
        query[list(order)] = np.arange(len(order), 0, -1)
    return np.eye(size), queries


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def texture(seed, size=(160, 120)):
    noise = np.random.default_rng(seed).integers(0, 256, (size[1] // 6, size[0] // 6), np.uint8)
    return cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return path


def textured_set(root, count=12):
    """Rendered: query i is database image i, shifted, and stands where it does."""
    for index in range(count):
        name = f"@{500_000 + 100 * index}.00@4000000.00@.png"
        save(root / "database" / name, texture(index))
        save(root / "queries" / name, np.roll(texture(index), 2, axis=1))
    return root


def linked(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        (folder / f"{number}.jpg").symlink_to(image)
    return folder
