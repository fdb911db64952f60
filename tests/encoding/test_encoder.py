import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vpr
from tests import vlfeat
from tests.scenes import mural
from vpr.features.products import INDEX_BITS, INDEX_MASK, find_best, pack_columns
from vpr.matching.alignment import Matcher


@pytest.fixture(scope="module")
def fast():
    return vpr.Encoder.from_preset("fast")


@pytest.mark.parametrize(
    "name",
    [
        "gardens_point/day_left/Image020.jpg",
        "gardens_point/night_right/Image100.jpg",
        "tower/floor10/0060.jpg",
        "lip6_outdoor/images/000200.jpg",
    ],
)
def test_densevlad_agrees_with_vlfeat(data, require, name):
    require(vlfeat.LIBRARY, "libvlfeat")
    grey = cv2.imread(str(data / name), cv2.IMREAD_GRAYSCALE)
    grey = cv2.resize(grey, (640, 480), interpolation=cv2.INTER_AREA) if grey.shape[1] > 640 else grey
    encoder = vpr.Encoder.from_preset("densevlad")
    assert encoder.encode(grey) @ vlfeat.densevlad(grey, encoder.model.arrays["centres"]) >= 0.99


@given(
    st.integers(1, 700),
    st.integers(1, 700),
    st.sampled_from([(), (1,), (3,), (4,)]),
    st.sampled_from([1, 256]),
)
def test_any_image_gives_a_unit_vector(fast, height, width, channels, levels):
    image = np.random.default_rng(height).integers(0, levels, (height, width, *channels), np.uint8)
    vector = fast.encode(image)
    assert (vector.dtype, vector.shape) == (np.float32, (fast.dimension,))
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (30, 30), (900, 14), (33, 640)])
def test_densevlad_takes_images_smaller_than_a_descriptor(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.linalg.norm(vpr.Encoder.from_preset("densevlad").encode(image)) == pytest.approx(1, abs=1e-4)


def test_layout_in_memory_does_not_matter(fast):
    grey = mural(1)
    frozen = grey.copy()
    frozen.flags.writeable = False
    padded = np.pad(grey, 3)[3:-3, 3:-3]
    for same in (cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), np.asfortranarray(grey), padded, frozen):
        assert np.array_equal(fast.encode(same), fast.encode(grey))


def test_the_vector_follows_the_view_not_the_exposure_or_resolution(fast):
    view = mural(1)
    vector = fast.encode(view)
    assert vector @ fast.encode(view // 3) > 0.8
    assert vector @ fast.encode(cv2.resize(view, (3840, 2880))) > 0.8
    assert vector @ fast.encode(mural(2)) < 0.4


@pytest.mark.parametrize(
    "image", [None, np.zeros((9, 9)), np.zeros((0, 9), np.uint8), np.zeros((3, 9, 9), np.uint8)]
)
def test_what_is_no_image_is_refused(fast, image):
    with pytest.raises(vpr.VprError, match="uint8"):
        fast.encode(image)


def test_nothing_under_the_mask_counts(tmp_path):
    mask = np.full((120, 160), 255, np.uint8)
    mask[90:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    masked = vpr.Encoder.from_preset("fast", {"encoder.mask": str(tmp_path / "mask.png")})
    view, repainted = mural(1), np.vstack([mural(1)[:360], mural(2)[360:]])
    assert np.array_equal(masked.encode(view), masked.encode(repainted))
    assert np.array_equal(masked.describe(view).landmarks.grid, masked.describe(repainted).landmarks.grid)
    assert masked.encode(view) @ masked.encode(mural(2)) < 0.4


@pytest.mark.parametrize("preset", ["fast", "multivlad"])
def test_a_pickled_encoder_needs_none_of_its_files(tmp_path, preset):
    cv2.imwrite(str(tmp_path / "mask.png"), np.tri(48, 64, 20, np.uint8) * 255)
    encoder = vpr.Encoder.from_preset(preset, {"encoder.mask": str(tmp_path / "mask.png")})
    expected = encoder.describe(mural(0)).vectors
    (tmp_path / "mask.png").unlink()
    copy = pickle.loads(pickle.dumps(encoder))
    assert copy.fingerprint == encoder.fingerprint
    np.testing.assert_array_equal(copy.describe(mural(0)).vectors, expected)


def test_threads_share_an_encoder(fast):
    views = [mural(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(fast.encode, views)), list(map(fast.encode, views)))


def test_landmarks_measure_how_far_the_view_moved(fast):
    wall = mural(1, 900)
    matcher = Matcher(fast.describe(wall[:, :640]).landmarks)
    same, moved, other = (
        matcher.align(fast.describe(view).landmarks) for view in (wall[:, :640], wall[:, 160:800], mural(2))
    )
    assert (same.agreement, same.shift) == pytest.approx((1, 0), abs=0.03)
    assert moved.shift == pytest.approx(10, abs=0.1)  # A cell is 16 pixels at this size.
    assert other.agreement < 0.15 < 0.7 < moved.agreement


@given(st.integers(1, 12), st.integers(1, 70), st.sampled_from([4, 32, 48]), st.integers(0, 99))
def test_the_byte_product_is_exact(blocks, count, dimensions, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 128, (4 * blocks, dimensions)).astype(np.int8)
    vectors = random.integers(-20, 64, (count, dimensions))
    of_row = np.empty(len(rows), np.int32)
    find_best(rows.view(np.int32), pack_columns(vectors, np.zeros(count)), of_row, None)
    exact = rows.astype(int) @ vectors.T
    assert np.array_equal(of_row >> INDEX_BITS, exact.max(axis=1))
    assert np.array_equal(exact[np.arange(len(rows)), of_row & INDEX_MASK], exact.max(axis=1))


@given(st.integers(1, 12), st.integers(1, 70), st.sampled_from([4, 32, 96]), st.integers(0, 99))
def test_the_product_of_landmarks_is_exact_though_its_parts_overflow(blocks, count, dimensions, seed):
    random = np.random.default_rng(seed)
    rows, vectors = (random.normal(random.choice([-2, 2]), 1, (n, dimensions)) for n in (4 * blocks, count))
    rows, vectors = (
        np.rint(127 * v / np.linalg.norm(v, axis=1)[:, None]).clip(-63, 63) for v in (rows, vectors)
    )
    columns = pack_columns(vectors, -64 * vectors.sum(axis=1))
    of_row, of_column = np.empty(len(rows), np.int32), np.empty(len(columns.bias), np.int32)
    find_best((rows + 64).astype(np.int8).view(np.int32), columns, of_row, of_column)
    exact = rows @ vectors.T
    assert np.array_equal(of_row >> INDEX_BITS, exact.max(axis=1))
    assert np.array_equal(of_column[:count] >> INDEX_BITS, exact.max(axis=0))


@pytest.mark.parametrize("level", ["avx2", "portable"])
def test_other_instruction_sets_give_the_same_vector(fast, tmp_path, level):
    """`portable` compiles the very vector code that ARM gets."""
    from llvmlite.binding import get_host_cpu_features

    if level == "avx2" and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs a CPU with AVX2")
    target = {"avx2": ("haswell", "+avx,+avx2,+fma"), "portable": ("generic", "")}[level]
    np.save(tmp_path / "view.npy", mural(1))
    script = (
        "import numpy as n, vpr; n.save('vector.npy', vpr.Encoder.from_preset().encode(n.load('view.npy')))"
    )
    environment = dict(zip(("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"), target, strict=True))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | environment, check=True)
    assert np.load(tmp_path / "vector.npy") == pytest.approx(fast.encode(mural(1)), abs=1e-6)
