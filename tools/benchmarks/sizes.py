"""The API and each command on colour images from 160x120 to 4K. The node's sizes are in `node`."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from benchmarks.harness import SIZES, Row, command_seconds, in_orbs, milliseconds, one_orb, photographs

import vpr
from vpr.demo.recording import record_bag

_UNCACHED = "--set", "evaluation.cache_gigabytes=0"


def _commands(folder: Path, images: list[np.ndarray]) -> dict[str, float]:
    """The seconds that each command takes on these images, as JPEG files or in a bag."""
    photos, site = folder / "photos", folder / "site.map"
    photos.mkdir(parents=True)
    for index, image in enumerate(images):
        cv2.imwrite(str(photos / f"{index}.jpg"), image)
    commands = {}
    for kind in ("JPEG", "raw"):
        bag = folder / f"{kind}.bag"
        frames = (vpr.Frame(image, 1e9 + index) for index, image in enumerate(images))
        record_bag(frames, bag, "ros1", compressed=kind == "JPEG")
        commands[f"run, {kind} bag"] = ["run", bag, "--out", folder / "run"]
    commands |= {
        "encode": ["encode", photos, "--out", folder / "encode", *_UNCACHED],
        "eval, a place and a query": [
            "eval",
            photos,
            "--queries",
            photos,
            "--out",
            folder / "eval",
            *_UNCACHED,
        ],
        "map build": ["map", "build", photos, "--map", site, *_UNCACHED],
        "query": ["query", site, photos, "--out", folder / "query"],
    }
    seconds = {name: command_seconds(*arguments) for name, arguments in commands.items()}
    assert json.loads((folder / "run/summary.json").read_bytes())["frames"] == len(images)
    return seconds


def measure(data: Path, quick: bool) -> Iterator[Row]:
    for size in SIZES:
        count = (60 if quick else 400) // (3 if size[0] > 2000 else 1)
        images, name = photographs(data, size, count), "{}x{}".format(*size)
        orb = one_orb(images[:: count // 10])
        yield Row(f"one ORB, {name}", orb, "ms")
        with vpr.LoopDetector() as detector:
            detector.warm_up()
            yield in_orbs("  encode", milliseconds(detector.encoder.encode, images).mean(), orb)
            yield in_orbs("  process", milliseconds(detector.process, images).mean(), orb)
        with TemporaryDirectory() as scratch:
            few, every = _commands(Path(scratch, "few"), images[:2]), _commands(Path(scratch, "all"), images)
        for command, seconds in every.items():
            each = 1000 * (seconds - few[command]) / (count - 2)
            remark = f"{each / orb:.2f} ORB; {few[command]:.1f} s for two images"
            yield Row(f"  vpr {command}, all cores: each further image", each, "ms", remark)
