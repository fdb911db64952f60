"""The numerical parts, against plain numpy and OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.matching.room import MATRIX, frame, pose
from vpr import Frame
from vpr.features import steerable
from vpr.features.keypoints import find_keypoints
from vpr.matching.descriptors import match
from vpr.matching.growing import grown, seeds
from vpr.matching.matrices import largest_sigma, motion, positive_inverse
from vpr.matching.observer import find_features
from vpr.matching.solver import matched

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


def test_matches_grow_along_the_flow_and_not_between_other_rooms():
    def features(image):
        return find_features(Frame(image, camera=MATRIX))

    image, warp = frame(pose()).image, cv2.getRotationMatrix2D((200, 150), 38, 1.2)
    noisy = cv2.warpAffine(image, warp, (480, 360)) + np.random.default_rng(0).normal(0, 90, (360, 480))
    day, night = features(image), features(noisy.clip(0, 255).astype(np.uint8))

    def right(found):
        moved = day.keypoints.pixels[found.ours] @ warp[:, :2].T + warp[:, 2]
        return (np.linalg.norm(moved - night.keypoints.pixels[found.theirs], axis=1) < 5).sum()

    found, other = matched(day, night, 2), features(frame(pose(), seed=10).image)
    assert right(grown(day, night, found)) > 1.3 * right(found) > 30
    assert seeds(day, other, matched(day, other)) is None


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
