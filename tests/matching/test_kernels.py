"""The numerical parts, against plain numpy and OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.matching.room import frame, pose
from vpr.features import steerable
from vpr.features.keypoints import find_keypoints
from vpr.matching.descriptors import match
from vpr.matching.matrices import largest_sigma, motion, positive_inverse

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(0, 70), st.integers(0, 70))
def test_matches_are_the_mutual_distinct_nearest(seed, first, second):
    pool = np.random.default_rng(seed).integers(-15, 16, (3, 70, 64)) * 2
    ours, theirs = (pool[0, :count] + pool[side, :count] for side, count in ((1, first), (2, second)))
    squares, expected = ((ours[:, None] - theirs) ** 2).sum(axis=2), set()
    for i, row in enumerate(squares if second > 1 else ()):
        if row.min() == squares[:, row.argmin()].min() and row.min() < 0.92**2 * np.sort(row)[1]:
            expected.add((i, row.argmin()))
    found = match(ours.astype(np.int8), theirs.astype(np.int8))
    assert set(zip(found.ours, found.theirs, strict=True)) == expected and (np.diff(found.ratios) >= 0).all()


@pytest.mark.parametrize("steps", [1, 5, 9, 16])
def test_turning_a_descriptor_is_turning_the_image(steps):
    image = frame(pose()).image
    warp = cv2.getRotationMatrix2D((240, 180), 360 * steps / steerable.TURNS, 1)
    before, after = find_keypoints(image), find_keypoints(cv2.warpAffine(image, warp, (480, 360)))
    found = match(before.descriptors, after.descriptors, steps)
    moved = before.pixels[found.ours] @ warp[:, :2].T + warp[:, 2] - after.pixels[found.theirs]
    assert (np.linalg.norm(moved, axis=1) < 2).sum() > 300


@given(SEEDS, st.integers(16, 200), st.integers(16, 200))
def test_keypoints_lie_in_an_image_of_any_shape(seed, height, width):
    pixels = find_keypoints(np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)).pixels
    assert ((pixels > 8) & (pixels < (width - 9, height - 9))).all()


@given(SEEDS)
def test_small_matrices(seed):
    root = np.random.default_rng(seed).normal(size=(6, 8))
    square = root @ root.T
    np.testing.assert_allclose(positive_inverse(square) @ square, np.eye(6), atol=1e-8)
    assert largest_sigma(square[:3, :3]) ** 2 == pytest.approx(np.linalg.eigvalsh(square[:3, :3])[-1])
    np.testing.assert_allclose(motion(root[0, :6]), pose(root[0, :3], np.degrees(root[0, 3:6])), atol=1e-12)
