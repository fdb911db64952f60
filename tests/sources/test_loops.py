"""The container and the encoding of a recording do not change its loops."""

import csv
import shutil

import cv2
import numpy as np
import pytest

import vpr
from tests.bags import STORAGES, Messages, write_bag, write_image_bag
from tests.sources.reading import read
from tests.sources.test_messages import encoded, mosaic


@pytest.fixture(scope="module")
def traverses(data):
    return [sorted((data / "gardens_point" / name).glob("*.jpg")) for name in ("day_right", "day_left")]


def test_bags_give_the_loops_of_the_folder(traverses, cli, tmp_path):
    files = traverses[0] + traverses[1]
    (tmp_path / "folder").mkdir()
    for index, file in enumerate(files):
        (tmp_path / f"folder/{index}.jpg").symlink_to(file)
    for storage in STORAGES:
        write_image_bag(tmp_path / storage, storage, files)
    loops = {}
    for name in ("folder", *STORAGES):
        cli("run", tmp_path / name, "--out", tmp_path / f"out_{name}")
        with (tmp_path / f"out_{name}/loops.csv").open() as table:
            loops[name] = [(int(row["query_id"]), int(row["match_id"])) for row in csv.DictReader(table)]
    assert all(found == loops["folder"] for found in loops.values())
    revisits = [query - 200 - match for query, match in loops["folder"] if query >= 200 > match]
    assert len(revisits) >= 150 and max(map(abs, revisits)) <= 10


@pytest.fixture(scope="module")
def colour(traverses):
    files = traverses[0][:90] + traverses[1][:60]
    return [cv2.resize(cv2.imread(str(file)), (480, 270), interpolation=cv2.INTER_AREA) for file in files]


@pytest.fixture(scope="module")
def loops_of(colour, tmp_path_factory):
    def run(encode):
        make, bag = Messages(), tmp_path_factory.mktemp("encoded") / "bag"
        grey = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in colour)
        stamps = range(100, 100 + len(colour))
        pictures = zip(stamps, colour, grey, strict=True)
        write_bag(bag, "mcap", (("/image", t, encode(make, t, *images)) for t, *images in pictures))
        with vpr.LoopDetector.from_preset("fast") as detector:
            results = [(frame.id, detector.process_frame(frame)) for frame in read(bag)[0]]
        shutil.rmtree(bag)
        return {query: result.loop.match_id for query, result in results if result.loop}

    return run


@pytest.fixture(scope="module")
def mono8(loops_of):
    loops = loops_of(lambda make, t, bgr, grey: make.image(t, grey))
    assert len(loops) >= 40
    return loops


LOSSLESS = {
    "bgr8": lambda make, t, bgr, grey: make.image(t, bgr, padding=4),
    "rgba8": lambda make, t, bgr, grey: make.image(t, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGBA), "rgba8"),
    "rgb16": lambda make, t, bgr, grey: make.image(t, bgr[..., ::-1] * np.uint16(257), "rgb16"),
    "mono16": lambda make, t, bgr, grey: make.image(
        t, grey.astype(np.uint16) * 257, "mono16", big_endian=True
    ),
    "10 bits": lambda make, t, bgr, grey: make.image(t, grey.astype(np.uint16) * 4, "mono16"),
    "12 bits": lambda make, t, bgr, grey: make.image(t, grey.astype(np.uint16) * 16, "16UC1"),
    "yuv422": lambda make, t, bgr, grey: make.image(t, np.dstack([bgr[..., 0], grey]), "yuv422"),
    "png": lambda make, t, bgr, grey: make.compressed(t, encoded(".png", grey), "mono8; png compressed "),
}
LOSSY = {
    "jpeg": lambda make, t, bgr, grey: make.compressed(t, encoded(".jpg", bgr), "rgb8; jpeg compressed bgr8"),
    "bayer": lambda make, t, bgr, grey: make.image(t, mosaic(bgr, "rggb"), "bayer_rggb8"),
    "thermal": lambda make, t, bgr, grey: make.image(t, grey.astype(np.uint16) * 3 + 29_000, "mono16"),
}


@pytest.mark.parametrize("encoding", LOSSLESS)
def test_lossless_encodings_give_the_loops_of_mono8(loops_of, mono8, encoding):
    assert loops_of(LOSSLESS[encoding]) == mono8


@pytest.mark.parametrize("encoding", LOSSY)
def test_other_encodings_give_nine_in_ten_of_them_to_within_two_frames(loops_of, mono8, encoding):
    loops = loops_of(LOSSY[encoding])
    same = sum(abs(loops[query] - match) <= 2 for query, match in mono8.items() if query in loops)
    assert same >= 0.9 * max(len(mono8), len(loops))
