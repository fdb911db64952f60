import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.networks.support import colourful, imagenet_input, source_of, trained, units
from vpr import Encoder, LoopDetector, VprError

EXACT = {"network.precision": "float32"}


def reference(module, image, layer, facet):
    """Patch features as transformers computes them."""
    import torch

    pixels, patches = torch.tensor(imagenet_input(image)).float(), image[..., 0].size // 14**2
    with torch.inference_mode():
        output = module(pixels, output_hidden_states=True)
        states, block = output.hidden_states, module.encoder.layer[layer - 1]
        if facet == "token":
            found = output.last_hidden_state if layer == len(module.encoder.layer) else states[layer]
        else:
            ends = (facet, f"{facet[0]}_proj")
            projection = next(part for name, part in block.named_modules() if name.endswith(ends))
            found = projection(block.norm1(states[layer - 1]))
    return units(found[0, -patches:].numpy())


@pytest.fixture(scope="module")
def small(tiny):
    return tiny()[0]


@pytest.fixture(scope="module")
def encoder(small):
    return trained("dinov2", small, tiles=True, sde=True, **EXACT)


@pytest.mark.parametrize(
    ("family", "changes"),
    [("dinov2", {}), ("dinov2", {"use_swiglu_ffn": True, "qkv_bias": False}), ("dinov2_with_registers", {})],
)
def test_every_facet_is_what_transformers_computes(tiny, family, changes):
    folder, module = tiny(family, **changes)
    image = colourful(0)
    for facet in ("token", "query", "key", "value"):
        source = source_of("dinov2", folder, **EXACT, **{"network.facet": facet, "network.layers": "2,-1"})
        expected = units(np.hstack([reference(module, image, layer, facet) for layer in (2, 4)]))
        np.testing.assert_allclose(source.extract([image])[0].descriptors, expected, atol=2e-5)


def test_the_real_network_agrees_with_transformers_at_every_precision(transformers, data):
    module = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    paths = [min((data / name).iterdir()) for name in ("gardens_point/night_right", "msls_london/queries")]
    images = [cv2.resize(cv2.imread(str(path)), (308, 224)) for path in paths]
    expected = [
        units(np.hstack([reference(module, i, layer, "value") for layer in (11, 12)])) for i in images
    ]
    for precision, least in (("float32", 0.99999), ("auto", 0.99)):
        source = Encoder.from_preset("learned", {"encoder.network.precision": precision}).source
        for found, right in zip(source.extract(images), expected, strict=True):
            assert (found.descriptors * right).sum(axis=1).mean() > least


def test_the_preset_finds_night_images_in_a_map_that_is_opened_again(transformers, data, tmp_path):
    day, night = (sorted((data / "gardens_point" / t).iterdir())[10::25] for t in ("day_left", "night_right"))
    with LoopDetector.from_preset("learned", {"loops.max_roll": 0}, map_path=tmp_path / "m") as detector:
        kept = [detector.process(cv2.imread(str(path))).place for path in day]
        assert 32_000 < detector.database.landmarks(kept[0].key).learned.grid.nbytes < 48_000
    with LoopDetector.from_preset(map_path=tmp_path / "m", read_only=True) as detector:
        assert [detector.locate(cv2.imread(str(path)))[0].match_id for path in night] == list(range(8))


def test_a_map_with_only_the_networks_landmarks_closes_loops(transformers, data, tmp_path):
    """As format 1 kept them."""
    day, night = (sorted((data / "gardens_point" / t).iterdir())[20:32] for t in ("day_right", "night_right"))
    settings = {"loops.max_roll": 0, "loops.zoom": False}
    with LoopDetector.from_preset("learned", settings, map_path=tmp_path / "m") as detector:
        for path in day:
            place = detector.process(cv2.imread(str(path))).place
            learned = detector.database.landmarks(place.key).learned
            detector.database.attach(place.key, "landmarks", learned.to_bytes())
    with LoopDetector.from_preset("learned", settings, map_path=tmp_path / "m", read_only=True) as detector:
        results = [detector.process(cv2.imread(str(path))) for path in night]
    offsets = [result.loop.match_id - result.id for result in results if result.loop]
    assert len(offsets) >= 5 and max(map(abs, offsets)) <= 3


def test_integer_layers_are_close_to_floats(transformers):
    import torch

    from vpr.features.networks.integer import IntegerLinear

    torch.manual_seed(0)
    weight, bias = torch.randn(40, 64) / 8, torch.randn(40)
    tokens = torch.randn(9, 64) * torch.tensor([0, 1e-30, 1e-3, 0.1, 1, 1, 3, 100, 1e6])[:, None]
    layer, expected = IntegerLinear(weight, bias), tokens @ weight.T + bias
    rounded = layer.gelu(tokens)
    activated = torch.from_numpy(rounded.values * rounded.scales[:, None])
    for found, right in ((layer(tokens), expected), (activated, torch.nn.functional.gelu(expected))):
        assert ((found - right).norm(dim=1) < 0.025 * right.norm(dim=1)).all()


def test_batches_and_threads_change_nothing(encoder):
    images = [colourful(seed, *size) for seed, size in enumerate([(140, 112)] * 3 + [(90, 200), (140, 112)])]
    alone = [encoder.describe(image).vectors for image in images]
    network = encoder.settings.network.model_copy(update={"batch": 4})
    batched = Encoder(encoder.settings.model_copy(update={"network": network}), encoder.model)
    assert batched.fingerprint == encoder.fingerprint
    np.testing.assert_allclose([d.vectors for d in batched.describe_batch(images)], alone, atol=1e-3)
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal([d.vectors for d in threads.map(encoder.describe, images)], alone)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([(), (1,), (3,), (4,)]), st.floats(-45, 45))
def test_any_image_gives_a_unit_vector(encoder, height, width, channels, roll):
    image = np.random.default_rng(0).integers(256, size=(height, width, *channels), dtype=np.uint8)
    assert np.linalg.norm(encoder.describe(image, roll).vector) == pytest.approx(1, abs=1e-4)


def test_what_the_mask_hides_has_no_effect(encoder):
    mask = np.full((112, 140), 255, np.uint8)
    mask[84:] = 0
    masked, image, other = Encoder(encoder.settings, encoder.model, mask), colourful(0), colourful(0)
    other[84:] = colourful(1)[84:]
    np.testing.assert_array_equal(masked.encode(image), masked.encode(other))
    assert masked.describe(image).landmarks.learned.grid.any(axis=(1, 2)).tolist() == [True] * 6 + [False] * 2


def test_weights_may_move_but_not_change(encoder, small, tiny, tmp_path):
    def at(folder):
        network = encoder.settings.network.model_copy(update={"name": str(folder)})
        return Encoder(encoder.settings.model_copy(update={"network": network}), encoder.model)

    moved = at(shutil.copytree(small, tmp_path / "moved"))
    assert moved.fingerprint == encoder.fingerprint
    shutil.copytree(tiny(seed=1)[0], tmp_path / "moved", dirs_exist_ok=True)
    with pytest.raises(VprError, match=r"network\.name .* was trained with"):
        at(tmp_path / "moved")
    stored = Encoder.from_bytes(moved.to_bytes())
    assert stored.fingerprint == encoder.fingerprint
    with pytest.raises(VprError, match="has changed"):
        stored.encode(colourful(0))


def test_a_wrong_folder_is_explained(small, tiny, tmp_path):
    folder = Path(shutil.copytree(small, tmp_path / "copy"))
    with pytest.raises(VprError, match="layers 1 to 4"):
        source_of("dinov2", small, **{"network.layers": 5})
    with pytest.raises(VprError, match="no DINOv2"):
        source_of("dinov2", tiny("resnet")[0])
    with pytest.raises(VprError, match="none of resnet"):
        source_of("mop", small)
    with pytest.raises(VprError, match="CUDA devices"):
        source_of("dinov2", small, **{"network.device": "cuda:99"})
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(VprError, match="damaged"):
        source_of("dinov2", str(folder))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(VprError, match=r"needs config\.json and model\.safetensors"):
        source_of("dinov2", str(folder))
    with pytest.raises(VprError, match="is no folder"):
        source_of("dinov2", str(tmp_path / "absent"))


def test_without_the_extra_one_line_says_what_to_install(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), colourful(0))
    script = "import sys; sys.modules['torch'] = None; from vpr.cli import main; main()"
    arguments = ["run", tmp_path, "--preset", "learned", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode and done.stderr.count("\n") == 1 and "[learned]" in done.stderr


def test_mop_describes_patches_of_three_sizes_and_ignores_code_in_the_folder(tiny):
    import torch

    folder, module = tiny("resnet")
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"auto_map": {"AutoModel": "own.Network"}}))
    Path(folder, "own.py").write_text("raise SystemExit('this must not run')")
    encoder, image = trained("mop", folder, images=9, side=512, sde=True, **EXACT), colourful(0, 512, 384)
    found = encoder.source.extract([image])[0]
    assert np.unique(found.scales, return_counts=True)[1].tolist() == [13 * 9, 5 * 3, 2]
    cells = module(torch.tensor(imagenet_input(image)).float())[0][0].numpy()
    patch = found.grid[2, 5]
    np.testing.assert_allclose(
        found.descriptors[patch], units(cells[:, 2:6, 5:9].mean(axis=(1, 2))), atol=1e-5
    )
    np.testing.assert_allclose(found.positions[patch], [7 / 16, 4 / 12])
    described = encoder.describe(image)
    assert described.vector.shape == (8 * 32 + 9,) and described.landmarks.learned.grid.shape == (9, 13, 32)
