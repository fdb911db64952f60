import json
import shutil
from collections import Counter
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

import vpr
from tests.scenes import mural
from vpr.jobs.pairs import find_pairs


def read_pairs(out):
    return [tuple(line.split(" ")) for line in (out / "pairs.txt").read_text().splitlines()]


def shuffled(paths, folder):
    """Copies whose names tell nothing of their order. Returns each name's true position."""
    folder.mkdir(parents=True)
    positions = {}
    for number, position in enumerate(np.random.default_rng(0).permutation(len(paths))):
        positions[shutil.copy(paths[position], folder / f"{number}.jpg").name] = position
    return positions


def test_pairs_of_a_shuffled_tour_share_a_view(data, cli, tmp_path):
    positions = shuffled(sorted((data / "streams/flat/images").iterdir()), tmp_path / "photos")
    cli("pairs", tmp_path / "photos", "--top", 3, "--out", tmp_path / "out")
    pairs = np.sort([[positions[name] for name in pair] for pair in read_pairs(tmp_path / "out")])
    assert len(np.unique(pairs, axis=0)) == len(pairs) and (pairs[:, 0] < pairs[:, 1]).all()
    assert np.bincount(pairs.ravel(), minlength=len(positions)).min() >= 3
    truth = cv2.imread(str(data / "streams/flat/truth.png"), 0)
    assert (truth[pairs[:, 1], pairs[:, 0]] > 0).mean() >= 0.98


def test_colmap_reconstructs_from_the_pairs_alone(data, cli, require, tmp_path):
    require(find_spec("pycolmap"), "pycolmap")
    import pycolmap

    photos, database = tmp_path / "photos", tmp_path / "colmap.db"
    shuffled(sorted((data / "streams/kitchen/images").iterdir())[:60:3], photos / "kitchen")
    cli("pairs", photos, "--top", 4, "--out", tmp_path / "out")
    pycolmap.extract_features(database, photos, camera_mode=pycolmap.CameraMode.SINGLE)
    listed = pycolmap.ImportedPairingOptions(match_list_path=str(tmp_path / "out/pairs.txt"))
    pycolmap.match_image_pairs(database, pairing_options=listed)
    with pycolmap.Database.open(database) as matches:
        assert matches.num_matched_image_pairs() == len(read_pairs(tmp_path / "out"))
    models = pycolmap.incremental_mapping(database, photos, tmp_path / "sparse", {"random_seed": 0})
    assert max(model.num_reg_images() for model in models.values()) == 20


@pytest.fixture
def photos(tmp_path):
    """Three rendered walls, each seen twice."""
    for folder, shift in (("db", 0), ("query", 12)):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        for wall in range(3):
            cv2.imwrite(str(tmp_path / f"photos/{folder}/{wall}.png"), np.roll(mural(wall), shift, axis=1))
    return tmp_path / "photos"


def test_queries_are_paired_with_the_others_alone(photos):
    for queries in (photos / "query", photos.joinpath("query").relative_to(photos)):
        found = find_pairs(photos, 1, vpr.load_settings(), queries)
        assert found.pairs == [(f"query/{wall}.png", f"db/{wall}.png") for wall in range(3)]
    with pytest.raises(vpr.VprError, match="subfolder"):
        find_pairs(photos, 1, vpr.load_settings(), photos)


def test_copies_are_paired_and_bad_photos_are_named(photos, cli, tmp_path):
    shutil.copy(photos / "db/0.png", photos / "copy.png")
    (photos / "broken.jpg").write_text("no picture")
    cv2.imwrite(str(photos / "black.png"), np.zeros((99, 99), np.uint8))
    assert "2 skipped" in cli("pairs", photos, "--top", 50, "--out", tmp_path / "out")
    pairs = read_pairs(tmp_path / "out")
    assert len(set(map(frozenset, pairs))) == len(pairs) == 7 * 6 / 2
    assert set(Counter(name for pair in pairs for name in pair).values()) == {6}
    black, broken = json.loads((tmp_path / "out/summary.json").read_text())["skipped"]
    assert "black.png is blank" in black and "broken.jpg" in broken


@pytest.mark.parametrize("name", ["my photo.png", "#1.png"])
def test_a_name_that_would_be_misread_is_refused(photos, name):
    shutil.copy(photos / "db/0.png", photos / name)
    with pytest.raises(vpr.VprError, match=f"rename '{name}'"):
        find_pairs(photos, 1, vpr.load_settings())
