import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from tests.features.networks.support import units
from tests.scenes import mural
from vpr import Encoder, LocalFeatures, VprError, aggregate, fit_model, load_settings
from vpr.config.network import NetVladSettings
from vpr.encoding.finetuning import GeotaggedImage, Pairs

NETVLAD = ["--set", "encoder.aggregation=netvlad", "--set", "encoder.words=8", "--set", "encoder.side=96"]


@pytest.fixture(scope="module")
def start():
    points = np.random.default_rng(0).normal(size=(2000, 6))
    return points, fit_model([points], aggregation="netvlad", words=5)


@given(st.integers(0, 1000), st.integers(20, 60))
def test_the_start_is_a_softmax_of_distances_to_kmeans_centres(start, seed, count):
    points, model = start
    centres = fit_model([points], words=5).arrays["centres"].astype(float)
    nearest = np.sort(cdist(points, centres, "sqeuclidean"))
    sharpness = np.log(100) / (nearest[:, 1] - nearest[:, 0]).mean()
    features = np.random.default_rng(seed).normal(size=(count, 6))
    shares = softmax(-sharpness * cdist(features, centres, "sqeuclidean"), axis=1)
    blocks = np.einsum("nk,nkd->kd", shares, features[:, None] - centres)
    np.testing.assert_allclose(aggregate(features, model), units(units(blocks).ravel()), atol=1e-4)


def test_sde_tells_apart_the_same_features_differently_spread(start):
    points, model = start
    spread = np.random.default_rng(0).random((200, 2))
    wide, narrow = (
        aggregate(LocalFeatures(points[:200], positions), model, sde=True)
        for positions in (spread, spread / 20)
    )
    assert len(wide) > 30 and (wide[30:35] > narrow[30:35]).all()
    np.testing.assert_allclose(units(wide[:30]), units(narrow[:30]), atol=1e-5)


def test_a_positive_comes_from_another_pass():
    def positives(*seen):
        geotagged = [GeotaggedImage(None, np.array([x, 0, 0]), *rest) for x, *rest in seen]
        return [near.tolist() for near in Pairs(geotagged, NetVladSettings()).positives]

    assert positives((0, "a"), (1, "a"), (10.5, "b"), (99, "b")) == [[], [2], [1], []]
    assert positives((0, "", 0), (1, "", 1), (2, "", 100), (99, "", 150)) == [[2], [2], [0, 1], []]
    assert positives((0,), (1,), (99,)) == [[1], [0], []]
    for hopeless in ([(0, "a"), (1, "a"), (99, "b")], [(0, "a"), (1, "b")]):
        with pytest.raises(VprError, match="different passes"):
            positives(*hopeless)


def view(place, visit):
    """Made up: the upper half shows the place, and the lower half something else on every visit."""
    return np.vstack([mural(place, 192, 72), mural(1000 * visit + place, 192, 72)])


def test_train_learns_from_geotags_what_to_ignore(transformers, cli, tmp_path):
    for visit in (1, 2):
        (folder := tmp_path / "photos" / str(visit)).mkdir(parents=True)
        for place in range(40):
            name = f"@{500_000 + 100 * place + visit}@5000000@30@U@@@@@@@@@@@.png"
            cv2.imwrite(str(folder / name), view(place, visit))

    def lead(epochs):
        """Of the right place over the best wrong one, on places that training did not see."""
        out, steps = tmp_path / str(epochs), ["--set", f"encoder.netvlad.epochs={epochs}"]
        cli(
            "train",
            tmp_path / "photos",
            *NETVLAD,
            *steps,
            "--set",
            "encoder.netvlad.learning_rate=0.01",
            "--out",
            out,
        )
        encoder = Encoder(load_settings(file=out / "config.yaml").encoder)
        first, second = (
            np.array([encoder.encode(view(p, visit)) for p in range(50, 90)]) for visit in (3, 4)
        )
        similarities = units(first - first.mean(axis=0)) @ units(second - first.mean(axis=0)).T
        return (similarities.diagonal() - (similarities - 2 * np.eye(40)).max(axis=1)).mean()

    assert lead(16) > lead(0) + 0.05
    record = json.loads((tmp_path / "16/summary.json").read_text())["finetuning"]
    assert record["queries"] == 80 and record["losses"][-1] < record["losses"][0] / 2


def test_train_without_geotags_says_what_to_do(transformers, cli, tmp_path):
    for place in range(8):
        cv2.imwrite(str(tmp_path / f"{place}.png"), view(place, 1))
    assert "epochs=0" in cli("train", tmp_path, *NETVLAD, "--out", tmp_path / "out", fails=True)
