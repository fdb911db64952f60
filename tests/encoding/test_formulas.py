"""Each method against VLFeat, or against its formula written out."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import vpr
from tests.encoding import oracles
from tests.encoding.oracles import words_of
from vpr.encoding.pipeline import Pipeline
from vpr.encoding.quantise import Quantiser

SEEDS = st.integers(0, 2**32 - 1)


def l2(values):
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-30)


def root(values, power=0.5):
    return np.sign(values) * np.abs(values) ** power


def cloud(seed, count=300, dimensions=6):
    """Correlated points in a few lumps."""
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(dimensions).normal(size=(dimensions, dimensions))
    return np.float32((random.normal(size=(count, dimensions)) + random.integers(0, 3, (count, 1))) @ mixing)


def fitted(images=8, **settings):
    return vpr.fit_model([cloud(seed) for seed in range(images)], **{"words": 5} | settings)


def residual_sums(points, centres, each=lambda residuals: residuals):
    words = words_of(points, centres)
    return np.array([each(points[words == word] - centre).sum(axis=0) for word, centre in enumerate(centres)])


@pytest.fixture(scope="module")
def vlfeat(require):
    require(oracles.LIBRARY, "VLFeat (libvlfeat-dev)")


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"normalise": "none"}, oracles.UNNORMALISED),
        ({"normalise": "l2"}, 0),
        ({"normalise": "l2", "power": 0.5}, oracles.SQUARE_ROOT),
        ({}, oracles.INTRA),
    ],
)
@given(seed=SEEDS, count=st.integers(1, 60), words=st.integers(1, 9), dimensions=st.integers(2, 40))
def test_vlad_equals_vlfeat(vlfeat, settings, flags, seed, count, words, dimensions):
    points, centres = np.split(cloud(seed, count + words, dimensions), [count])
    expected = oracles.vlad(points, centres, flags)
    assert_allclose(vpr.aggregate(points, centres, **settings), expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize(("power", "flags"), [(1, oracles.FISHER_L2), (0.5, oracles.FISHER_IMPROVED)])
def test_fisher_vector_equals_vlfeat(vlfeat, power, flags):
    model, points = fitted(aggregation="fisher"), cloud(99)
    expected = oracles.fisher(
        points, *(model.arrays[name] for name in ("centres", "variances", "priors")), flags
    )
    found = vpr.aggregate(points, model, normalise="l2", power=power)
    assert_allclose(found.reshape(5, 2, 6).swapaxes(0, 1).ravel(), expected, atol=1e-4)


def test_any_power_and_residual_normalisation():
    points, centres = cloud(1), cloud(2, 5)
    found = vpr.aggregate(points, centres, unit_residuals=True, power=0.2)
    assert_allclose(found, l2(root(l2(residual_sums(points, centres, l2)), 0.2).ravel()), atol=1e-5)


def test_local_coordinate_systems_decorrelate_each_word():
    model, points = fitted(lcs=True, unit_residuals=True), np.vstack([cloud(seed) for seed in range(8)])
    centres, rotations = model.arrays["centres"], model.arrays["rotations"]
    for word, rotation in enumerate(rotations):
        turned = l2(points[words_of(points, centres) == word] - centres[word]) @ rotation.T
        moments = turned.T @ turned / len(turned)
        assert_allclose(rotation @ rotation.T, np.eye(6), atol=1e-5)
        assert_allclose(moments, np.diag(np.sort(moments.diagonal())[::-1]), atol=1e-5)
    for each, unit_residuals in ((l2, True), (lambda residuals: residuals, False)):
        expected = np.einsum("wij,wj->wi", rotations, residual_sums(cloud(99), centres, each))
        found = vpr.aggregate(cloud(99), model, unit_residuals=unit_residuals)
        assert_allclose(found, l2(l2(expected).ravel()), atol=1e-5)


def test_bag_of_words():
    points, centres = [[0, 0.1]] * 9 + [[5, 4]] * 16, np.array([[0, 0], [9, -9], [5, 5]])
    assert_allclose(vpr.aggregate(points, centres, aggregation="bow", normalise="none"), [9, 0, 16])
    assert_allclose(vpr.aggregate(points, centres, aggregation="bow", power=0.5), [0.6, 0, 0.8], atol=1e-6)


# Word 0 has four features: two share every bin, a third only their position, and the fourth lies elsewhere.
# Word 1 has three, all in one bin. Word 2 has none. Every residual is along the first axis.
HAND_CENTRES = np.array([[0, 0], [10, 0], [0, 10]])
HAND_FEATURES = vpr.LocalFeatures(
    descriptors=np.array([[1, 0]] * 4 + [[11, 0]] * 3),
    positions=np.array([[0.01, 0.01], [0.03, 0.03], [0.02, 0.02], [0.05, 0.01]] + [[1, 1]] * 3),
    scales=np.array([1.1, 1.9, 2.1, 1.1, 16, 15.5, 16]),
    orientations=np.array([1, 19, 1, 1, 320, 320, 301]),
)


@pytest.mark.parametrize(
    ("joint", "entropies"),
    [
        (None, [1.039721, 0, 0]),  # 1/2, 1/4, 1/4.
        (False, [0.562335, 0, 0, 1.004242]),  # 3/4, 1/4 by position; 3/7, 1/7, 3/7 by scale and orientation.
    ],
)
def test_sde_equals_values_worked_out_by_hand(joint, entropies):
    found = vpr.aggregate(HAND_FEATURES, HAND_CENTRES, sde=True, sde_joint=joint, sde_epsilon=0.7)
    assert_allclose(found, l2(np.sqrt([1, 0, 1, 0, 0, 0, *np.exp(entropies) ** 0.7])), atol=1e-6)


@given(seed=SEEDS, count=st.integers(1, 400))
def test_sde_equals_a_counted_histogram(seed, count):
    frames = np.random.default_rng(seed).random((count, 4)) ** 8  # Crowded, so that bins are shared.
    points, centres = cloud(seed, count), cloud(0, 3)
    bins = np.minimum(frames / [1, 1, *frames[:, 2:].max(axis=0)] * [25, 25, 16, 16], [24, 24, 15, 15])
    entropies = []
    for word in range(3):
        own = bins[words_of(points, centres) == word].astype(int)
        shares = [n / len(own) for n in Counter(map(tuple, own)).values()]
        entropies.append(-sum(share * math.log(share) for share in shares))
    features = vpr.LocalFeatures(points, frames[:, :2], *frames[:, 2:].T)
    expected = l2(np.r_[l2(residual_sums(points, centres)).ravel(), np.exp(entropies)])
    assert_allclose(vpr.aggregate(features, centres, sde=True, sde_epsilon=1, power=1), expected, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"sde": True}, {"normalise": "l2"}, {"aggregation": "bow"}])
@given(seed=SEEDS, count=st.integers(1, 200))
def test_each_tile_equals_its_features_alone(settings, seed, count):
    points, centres = cloud(seed, count), cloud(0, 4)
    positions = (np.random.default_rng(seed).integers(0, 900, (count, 2)) + 0.5) / 900
    tiled = vpr.aggregate(vpr.LocalFeatures(points, positions), centres, tiles=True, **settings)
    cells = [(n, x, y) for n in (1, 2, 3) for y in range(n) for x in range(n)]
    for found, (n, *corner) in zip(tiled, cells, strict=True):
        inside = ((positions * n).astype(int) == corner).all(axis=1)
        alone = vpr.LocalFeatures(points[inside], positions[inside] * n - corner)
        assert_allclose(found, vpr.aggregate(alone, centres, **settings) * inside.any(), atol=1e-4)


def embedded(points, model):
    directions = l2(points[:, None] - model.arrays["centres"]).reshape(len(points), -1)
    return (directions - model.arrays["direction_mean"]) @ model.arrays["direction_axes"].T


def test_triangulation_embedding_is_white_and_summed():
    model = fitted(aggregation="triangulation")
    training = embedded(np.vstack([cloud(seed) for seed in range(8)]), model)
    assert training.shape[1] == 6 * (5 - 1)
    assert_allclose(training.T @ training / len(training), np.eye(24), atol=0.4)
    assert_allclose(vpr.aggregate(cloud(99), model), l2(embedded(cloud(99), model).sum(axis=0)), atol=1e-4)


def test_democratic_aggregation_follows_sinkhorn_and_tames_a_burst():
    model, plain = fitted(aggregation="democratic"), cloud(99, 12)
    bursty = np.vstack([plain, np.repeat(plain[:1], 100, axis=0)])
    rows = l2(embedded(bursty, model))
    similarities, weights = np.maximum(rows @ rows.T, 0), np.ones(len(rows))
    for _ in range(10):
        weights /= (np.diag(weights) @ similarities @ np.diag(weights)).sum(axis=1) ** 0.3
    assert_allclose(weights * (similarities @ weights), 1, atol=0.1)
    assert_allclose(vpr.aggregate(bursty, model), l2(weights @ rows), atol=1e-4)
    summed, weighed = (
        vpr.aggregate(bursty, model, aggregation=kind) @ vpr.aggregate(plain, model, aggregation=kind)
        for kind in ("triangulation", "democratic")
    )
    assert weighed > summed


@pytest.mark.parametrize("kind", ["asmk", "asmk*"])
@pytest.mark.parametrize(("keypoints", "tau"), [(2000, 0), (40, 0), (40, -1), (2000, 0.3)])
def test_asmk_equals_the_selective_kernel(kind, keypoints, tau):
    """With 40 keypoints and 100 words, a vector holds only the words that occur."""
    centres, images = cloud(0, 100, 12), [cloud(seed, 40, 12) for seed in range(1, 7)]
    chosen = {"aggregation": kind, "features": "sift", "keypoints": keypoints, "asmk_tau": tau, "words": 100}
    settings = vpr.load_settings(overrides={"encoder": chosen | {"local_dimensions": 12}}).encoder
    pipeline = Pipeline(settings, {"centres": centres}, has_keypoints=True)
    vectors = np.vstack([pipeline.vectors(pipeline.sums(vpr.LocalFeatures(x, x[:, :2]))) for x in images])
    assert vectors.shape[1] == pipeline.dimension == (1200 if keypoints == 2000 else 40 * (12 + 16))

    blocks = np.array([residual_sums(points, centres) for points in images])
    blocks = l2(np.sign(blocks) if kind == "asmk*" else blocks)
    cosines, words = np.einsum("qwd,pwd->qpw", blocks, blocks), blocks.any(axis=2).sum(axis=1)
    expected = np.where(cosines > tau, cosines**3, 0).sum(axis=2) / np.sqrt(np.outer(words, words))
    assert_allclose(pipeline.score(vectors[:2], vectors), expected[:2], atol=1e-5)


def test_several_vocabularies_are_joined():
    images = [l2(abs(cloud(seed))) for seed in range(9)]
    model = vpr.fit_model(images[1:], words=4, roots=[0.5, 1], vocabularies=2)
    centres = [model.arrays["centres" + suffix] for suffix in ("", ".1", ".2", ".3")]
    parts = [l2(residual_sums(l2(images[0] ** p), c)) for p, c in zip((1, 2, 1, 2), centres, strict=True)]
    assert_allclose(vpr.aggregate(images[0], model), l2(np.ravel(parts)), atol=1e-5)
    assert not np.allclose(centres[0], centres[2])


@pytest.mark.parametrize("images", [20, 60])  # Fewer and more than the 30 dimensions.
def test_whitening_and_rotation_follow_the_singular_values(images):
    model = fitted(images, whiten=8)
    full = np.array([vpr.aggregate(cloud(seed), model, whiten=0) for seed in [*range(images), 99]])
    _, values, axes = np.linalg.svd(full[:-1] - full[:-1].mean(axis=0), full_matrices=False)
    turned = axes[:8] @ (full[-1] - full[:-1].mean(axis=0))
    expected = l2(turned / np.hypot(values[:8], values[7]))
    assert_allclose(abs(vpr.aggregate(cloud(99), model)), abs(expected), atol=1e-3)
    rotated = vpr.aggregate(cloud(99), fitted(images, whiten=8, rotate=True, power=0.5))
    assert_allclose(abs(rotated), abs(l2(root(turned))), atol=2e-3)


def test_product_codes_name_the_nearest_centroid_of_each_part():
    model = vpr.fit_model([cloud(seed, 20) for seed in range(400)], words=2, quantise=4)
    vector, codebook = vpr.aggregate(cloud(999, 20), model), model.arrays["codebook"]
    nearest = np.linalg.norm(codebook - vector.reshape(4, 1, 3), axis=2).argmin(axis=1)
    quantiser = Quantiser(codebook, 12)
    codes = quantiser.encode(vector[None])
    assert codes.tolist() == [nearest.tolist()]
    assert_allclose(quantiser.decode(codes)[0], codebook[range(4), nearest].ravel())
    assert quantiser.decode(codes)[0] @ vector > 0.9


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        (np.zeros((3, 5)), {}, "have 5 dimensions"),
        (np.full((3, 2), np.nan), {}, "finite numbers"),
        (None, {}, "finite numbers"),
        (np.zeros((3, 2)), {"sde": True}, "need positions"),
        (vpr.LocalFeatures(np.zeros((1, 2)), np.array([[320, 240]])), {}, "from 0 to 1"),
        (np.zeros((3, 2)), {"aggregation": "fisher"}, "was trained with"),
        (np.zeros((3, 2)), {"tile": True}, "encoder.tiles"),
    ],
)
def test_bad_features_are_refused(features, settings, message):
    with pytest.raises(vpr.VprError, match=message):
        vpr.aggregate(features, HAND_CENTRES, **settings)
