import pickle
import sys
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from tests.features.networks.support import colourful, imagenet_input, settings_of, source_of, trained, units
from tests.scenes import walk
from vpr import Encoder, LoopDetector, VprError

PLUGIN = """
import cv2

def tiny_image(network):
    def describe(image):
        small = cv2.resize(image, (16, 12), interpolation=cv2.INTER_AREA).astype("float32")
        return (small - small.mean()).ravel()
    return describe

def tiny_map(network):
    return lambda image: cv2.resize(image, (16, 12)).transpose(2, 0, 1)

def broken(network):
    return lambda image: [float("nan")] * 8
"""


@pytest.fixture
def graph(require, tmp_path):
    """Writes a convolution with a stride of 14, followed by `then`; returns the file and the kernel."""
    require(find_spec("onnx") and find_spec("onnxruntime"), "onnx and the extra `onnx`")
    from onnx import TensorProto, helper, numpy_helper, save

    def write(then, shape=(1, 3, 56, 70), seed=0, **options):
        kernel = np.random.default_rng(seed).normal(size=(40, 3, 14, 14)).astype(np.float32)
        order = [0, 3, 1, 2] if shape[3] == 3 else [0, 1, 2, 3]
        nodes = [
            helper.make_node("Transpose", ["image"], ["planes"], perm=order),
            helper.make_node("Conv", ["planes", "kernel"], ["cells"], strides=[14, 14]),
        ]
        weights = [numpy_helper.from_array(kernel, "kernel")]
        if isinstance(then, int):  # The cells as tokens, behind so many others.
            weights += [
                numpy_helper.from_array(np.array([1, 40, -1]), "flat"),
                numpy_helper.from_array(np.ones((1, then, 40), np.float32), "leading"),
            ]
            nodes += [
                helper.make_node("Reshape", ["cells", "flat"], ["row"]),
                helper.make_node("Transpose", ["row"], ["patches"], perm=[0, 2, 1]),
                helper.make_node("Concat", ["leading", "patches"], ["result"], axis=1),
            ]
        else:
            nodes.append(helper.make_node(then, ["cells"], ["result"]))
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
        outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("result", "cells")]
        whole = helper.make_graph(nodes, "test", [image], outputs, weights)
        model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        save(model, tmp_path / "net.onnx", **options)
        return str(tmp_path / "net.onnx"), kernel

    return write


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A package as pip leaves it."""
    site = tmp_path / "site"
    (info := site / "own_encoders-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: own-encoders\nVersion: 1.0\n")
    points = "".join(f"{name} = own_encoders:{name}\n" for name in ("tiny_image", "tiny_map", "broken"))
    (info / "entry_points.txt").write_text(f"[vpr.encoders]\n{points}")
    (site / "own_encoders.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(site)
    yield
    sys.modules.pop("own_encoders", None)


def convolved(pixels, kernel):
    _, _, height, width = pixels.shape
    return np.einsum("cyixj,ocij->oyx", pixels.reshape(3, height // 14, 14, width // 14, 14), kernel)


@pytest.mark.parametrize("shape", [(1, 3, 56, 70), (1, 56, 70, 3), ("n", 3, "h", "w")])
def test_a_global_descriptor_needs_no_model(graph, shape):
    path, kernel = graph("GlobalMaxPool", shape)
    sized = {"network.size": "70x56", "network.batch": 2} if "h" in shape else {}
    encoder, images = Encoder(settings_of("onnx", path, **sized)), [colourful(seed) for seed in range(3)]
    for image, found in zip(images, encoder.describe_batch(images), strict=True):
        cells = convolved(imagenet_input(cv2.resize(image, (70, 56), interpolation=cv2.INTER_AREA)), kernel)
        np.testing.assert_allclose(found.vector, units(cells.max(axis=(1, 2))), atol=1e-5)


def test_the_input_is_prepared_as_configured(graph):
    path, kernel = graph("Flatten")
    raw = {"network.mean": "0,0,0", "network.std": [1, 2, 4], "network.channels": "BGR"}
    encoder, image = Encoder(settings_of("onnx", path, **raw)), colourful(0, 70, 56)
    expected = convolved((image / 255 / [1, 2, 4]).transpose(2, 0, 1)[None], kernel)
    np.testing.assert_allclose(encoder.encode(image), units(expected.ravel()), atol=1e-5)
    assert encoder.fingerprint != Encoder(settings_of("onnx", path)).fingerprint


def test_a_feature_map_goes_through_vlad(graph):
    path, kernel = graph("GlobalMaxPool", (1, 3, 112, 140))
    encoder, image = trained("onnx", path, tiles=True, **{"network.output": "cells"}), colourful(0)
    found, cells = encoder.source.extract([image])[0], convolved(imagenet_input(image), kernel)
    np.testing.assert_allclose(found.descriptors[found.grid], units(cells.transpose(1, 2, 0)), atol=1e-5)
    described = encoder.describe(image)
    assert described.vectors.shape == (14, 8 * 32) and described.landmarks.learned.grid.shape == (8, 10, 32)


@pytest.mark.parametrize("leading", [0, 1, 5])
def test_tokens_are_laid_out_as_a_feature_map(graph, leading):
    path, kernel = graph(leading, (1, 3, 112, 140))
    encoder, image = trained("onnx", path), colourful(0)
    found, cells = encoder.source.extract([image])[0], convolved(imagenet_input(image), kernel)
    np.testing.assert_allclose(found.descriptors[found.grid], units(cells.transpose(1, 2, 0)), atol=1e-5)


def test_tokens_that_are_no_grid_are_refused(graph):
    with pytest.raises(VprError, match="83 tokens"):
        Encoder(settings_of("onnx", graph(3, (1, 3, 112, 140))[0]))


def test_a_stored_encoder_notices_other_weights_beside_the_file(graph, tmp_path):
    beside = {"save_as_external_data": True, "location": "net.onnx.data"}
    encoder = Encoder(settings_of("onnx", graph("Flatten", **beside)[0]))
    image = colourful(0)
    np.testing.assert_array_equal(Encoder.from_bytes(encoder.to_bytes()).encode(image), encoder.encode(image))
    stored = encoder.to_bytes()
    del encoder
    (tmp_path / "net.onnx.data").unlink()
    graph("Flatten", seed=1, **beside)
    with pytest.raises(VprError, match="has changed"):
        Encoder.from_bytes(stored).encode(image)


def test_an_unsuitable_file_is_explained(graph, tmp_path):
    path = graph("Flatten")[0]
    for changes, message in (
        ({"network.size": [28, 28]}, "28 x 28"),
        ({"network.output": "x"}, "result, cells"),
    ):
        with pytest.raises(VprError, match=message) as raised:
            source_of("onnx", path, **changes)
        assert "\n" not in str(raised.value)
    with pytest.raises(VprError, match="finite numbers"):
        source_of("onnx", graph("Log")[0])
    (tmp_path / "net.onnx").write_text("<html>")
    with pytest.raises(VprError, match="cannot load"):
        source_of("onnx", path)
    with pytest.raises(VprError, match="not a file"):
        source_of("onnx", None)


def test_a_plugin_closes_verified_loops(plugin):
    chosen = {"encoder.features": "plugin", "encoder.network.name": "tiny_image"}
    frames = walk(1, 30) + walk(2, 40)
    with LoopDetector.from_preset(overrides=chosen) as detector:
        results = [detector.process(image) for image in frames + frames[:10]]
    loops = {index: result.loop.match_id for index, result in enumerate(results) if result.loop}
    assert len(loops) >= 7 and all(match == index - 70 for index, match in loops.items())


def test_a_plugin_may_give_a_feature_map_but_not_nonsense(plugin):
    assert trained("plugin", "tiny_map").describe(colourful(0)).vector.shape == (8 * 3,)
    with pytest.raises(VprError, match="finite numbers"):
        source_of("plugin", "broken")
    with pytest.raises(VprError, match=r"broken, tiny_image, tiny_map"):
        source_of("plugin", "own_encoders:tiny_image")


def test_a_map_loads_no_plugin_that_the_user_has_not_chosen(plugin, tmp_path):
    chosen, image = {"encoder.features": "plugin", "encoder.network.name": "tiny_image"}, walk(0, 1)[0]
    with LoopDetector.from_preset(overrides=chosen, map_path=tmp_path / "m") as detector:
        detector.process(image)
    del sys.modules["own_encoders"]
    with LoopDetector.from_preset(map_path=tmp_path / "m", read_only=True) as detector:
        assert len(detector.database) == 1
        with pytest.raises(VprError, match="only when you choose it"):
            detector.locate(image)
        with pytest.raises(VprError, match="only when you choose it"):
            pickle.loads(pickle.dumps(detector.encoder)).encode(image)
    assert "own_encoders" not in sys.modules
    with LoopDetector.from_preset(overrides=chosen, map_path=tmp_path / "m", read_only=True) as detector:
        assert detector.locate(image)[0].match_id == 0
        assert pickle.loads(pickle.dumps(detector.encoder)).encode(image).any()
