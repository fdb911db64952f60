"""The methods on real images, through the encoder, the detector and the commands."""

import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import vpr
from tests.encoding.oracles import words_of
from vpr.encoding.adaptation import Adaptation, from_sums
from vpr.encoding.training import train

SIFT = {"features": "sift", "side": 200, "words": 16, "local_row": False}
METHODS = [
    SIFT | {"local_dimensions": 128, "unit_residuals": True, "lcs": True, "sde": True},
    SIFT | {"roots": [1, 0.4], "vocabularies": 2, "tiles": True, "whiten": 64},
    SIFT | {"aggregation": "fisher", "sde": True, "tiles": True},
    SIFT | {"aggregation": "democratic", "sde": True, "tiles": True},
    SIFT | {"aggregation": "triangulation", "power": 0.5},
    SIFT | {"aggregation": "asmk*", "words": 180, "keypoints": 89, "sde": True},
    {"aggregation": "asmk"},
    {"aggregation": "bow", "sde": True},
    {"normalise": "none"},
    {"unit_residuals": True, "tiles": True},
]


def encoder_for(method, photos):
    settings = vpr.load_settings(overrides={"encoder": method}).encoder
    return vpr.Encoder(settings, train(lambda: photos[::13], settings) if "words" in method else None)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(map(str, method.values())))
def test_every_method_recognises_places_in_a_saved_map(method, photos, street, tmp_path):
    encoder = encoder_for(method, photos)
    encoder.model.save(tmp_path / "model.npz")
    chosen = {"encoder": method | {"model": str(tmp_path / "model.npz")}}
    with vpr.LoopDetector.from_preset("fast", chosen, map_path=tmp_path / "map") as detector:
        for stamp, image in enumerate(street[0]):
            detector.process(image, stamp)
    (tmp_path / "model.npz").unlink()
    with vpr.LoopDetector.from_preset(map_path=tmp_path / "map", read_only=True) as detector:
        assert detector.encoder.fingerprint == encoder.fingerprint
        for number, image in enumerate(street[0]):
            candidates = detector.locate(image[6:, 10:], top=10)
            assert max(candidates, key=lambda candidate: candidate.similarity).place.id == number

    for image, roll in ((street[1][0], 30), (np.zeros((90, 120), np.uint8), 0), (street[1][0][:1, :1], 0)):
        described = encoder.describe(image, roll)
        assert described.blank == (not roll)
        assert (described.vectors.dtype, described.vectors.shape[1]) == (np.float32, encoder.dimension)
        assert np.isfinite(described.vectors).all()
        assert method.get("normalise") or np.linalg.norm(described.vector) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("preset", ["sde", "multivlad"])
def test_the_fused_path_agrees_with_the_stages(preset, street):
    """They differ by the rounding of descriptors and centres to bytes, which moves some to another word."""
    encoder = vpr.Encoder.from_preset(preset, {"encoder.sde": True, "encoder.tiles": True})
    (features,) = encoder.source.extract([encoder.source.working_image(street[0][3])])
    staged = encoder.pipeline.vectors(encoder.pipeline.sums(features))
    fused, tail = encoder.describe(street[0][3]).vectors, encoder.settings.words + 1
    assert np.einsum("ij,ij->i", staged, fused).min() > 0.9
    assert min(np.corrcoef(a[-tail:], b[-tail:])[0, 1] for a, b in zip(staged, fused, strict=True)) > 0.9


def test_tiles_leave_the_whole_vector_as_it_was(street):
    tiled = vpr.Encoder.from_preset("fast", {"encoder.tiles": True})
    assert_allclose(tiled.encode(street[0][0]), vpr.Encoder.from_preset().encode(street[0][0]), atol=1e-5)


def test_keypoints_turn_with_the_image_and_avoid_the_mask(photos, street, tmp_path):
    encoder = encoder_for(SIFT | {"local_dimensions": 128}, photos)
    image = street[0][2]
    assert encoder.encode(image) @ encoder.encode(np.ascontiguousarray(np.rot90(image))) > 0.8
    mask = np.full(image.shape[:2], 255, np.uint8)
    mask[len(mask) // 2 :] = 0
    cv2.imwrite(tmp_path / "mask.png", mask)
    masked = vpr.Encoder(
        encoder.settings.model_copy(update={"mask": str(tmp_path / "mask.png")}), encoder.model
    )
    other_body = np.vstack([image[: len(mask) // 2], street[0][7][len(mask) // 2 :]])
    assert (
        masked.encode(image) @ masked.encode(other_body)
        > 0.95
        > encoder.encode(image) @ encoder.encode(other_body)
    )


def test_adapted_centres_are_the_collections_means_and_stored_sums_suffice(photos, street):
    encoder = encoder_for(SIFT | {"local_dimensions": 128, "sde": True, "tiles": True}, photos)
    adaptation = Adaptation(encoder)
    stored = vpr.Encoder.from_bytes(adaptation.summer.to_bytes()).describe_batch(street[0])
    adapted = adaptation.adapted(stored)
    found = encoder.source.extract([encoder.source.working_image(image) for image in street[0]])
    points = np.vstack([features.descriptors for features in found])
    words = words_of(points, encoder.model.arrays["centres"])
    means = np.array([points[words == word].mean(axis=0) for word in range(16)])
    assert_allclose(adapted.model.arrays["adapted_centres"], means, atol=1e-5)
    assert_allclose(from_sums(adapted, stored[0]).vectors, adapted.describe(street[0][0]).vectors, atol=1e-6)

    first = found[0].descriptors
    block = (first[words[: len(first)] == words[0]] - means[words[0]]).sum(axis=0)
    own = adapted.encode(street[0][0])[128 * words[0] :][:128]
    assert np.corrcoef(own * abs(own), block)[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"words": 64}, "words is 64 but the model fast was trained with 512"),
        ({"features": "SIFT"}, 'features is "sift" but'),
        ({"aggregation": "fisher"}, "aggregation is"),
        ({"aggregation": "flad"}, "choose from vlad"),
        ({"roots": 1}, "roots is"),
        ({"lcs": True}, "lcs is true"),
        ({"whiten": 128}, "whiten is 128"),
        ({"quantise": 16}, "quantise is 16"),
        ({"normalise": "none", "sde": True}, "neither sde nor power"),
        ({"aggregation": "asmk", "whiten": 8}, "takes no whiten"),
        ({"aggregation": "bow", "unit_residuals": True}, "has no residuals"),
        ({"words": 65536, "local_dimensions": 128, "tiles": True}, "lower words"),
    ],
)
def test_settings_that_the_model_or_each_other_rule_out_are_refused(method, message):
    with pytest.raises(vpr.VprError, match=message):
        vpr.Encoder.from_preset("fast", {"encoder": method})


@pytest.mark.parametrize("name", ["centres", "projection"])
def test_a_model_whose_arrays_belie_its_header_is_refused(name):
    model = vpr.Model.load("fast")
    altered = vpr.Model(model.arrays | {name: model.arrays[name][:20]}, model.info)
    with pytest.raises(vpr.VprError, match="do not fit its header"):
        vpr.Encoder(vpr.load_settings().encoder, altered)


def test_training_is_seeded_and_refuses_too_little(photos):
    settings = vpr.load_settings(overrides={"encoder": {"words": 8, "side": 96}}).encoder
    first, again, other = (train(lambda: photos[:6], settings, seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(vpr.VprError, match="0 local features"):
        train(lambda: [np.zeros((99, 99), np.uint8)], settings)
    with pytest.raises(vpr.VprError, match="cannot be whitened to 128"):
        train(lambda: photos[:6], settings.model_copy(update={"whiten": 128}))


def test_train_then_eval_with_whitening_product_codes_and_adaptation(cli, data, tmp_path):
    nested = tmp_path / "images/deep/er"
    nested.mkdir(parents=True)
    for path in sorted((data / "training_photos").glob("*.jpg"))[::8]:
        (nested / path.name).symlink_to(path)
    chosen = ("words=32", "side=160", "tiles=true", "whiten=64", "quantise=16")
    cli(
        "train",
        tmp_path / "images",
        "--out",
        tmp_path / "model",
        *(f"--set=encoder.{each}" for each in chosen),
    )
    config = "--config", tmp_path / "model/config.yaml"
    cli("train", nested, "--adapt", *config, "--out", tmp_path / "adapted")
    before, after = (vpr.Model.load(tmp_path / name / "model.npz").arrays for name in ("model", "adapted"))
    assert np.array_equal(before["centres"], after["centres"])
    assert after["adapted_centres"].shape == before["centres"].shape

    route = data / "gardens_point/day_right"
    common = (
        "eval",
        route,
        "--queries",
        route,
        *config,
        "--out",
        tmp_path / "out",
        "--set=evaluation.rerank=0",
    )
    cli(*common, "--set=evaluation.adapt=true")
    assert json.loads((tmp_path / "out/metrics.json").read_text())["recall"]["1"] > 0.9
    assert json.loads((tmp_path / "out/summary.json").read_text())["bytes_per_place"] == 14 * 16
    assert "encoder.sde is true but" in cli(*common, "--set=encoder.sde=true", fails=True)

    cli("train", tmp_path / "missing", "--out", tmp_path / "model", fails=True)
    assert (tmp_path / "model/model.npz").is_file()
