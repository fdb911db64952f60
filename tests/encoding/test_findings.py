"""What the methods are for: bursts, and queries that show a small part of an image."""

import cv2
import numpy as np
import pytest

import vpr
from vpr.encoding.training import train
from vpr.sources.images import find_images, read_image

OBJECTS, FACADES, CELL = 48, 4, 16


class Facades:
    """Rendered: a sign of 4x4 patterned panels, on a wall of 8x8 panels that all repeat one window."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.panels = self.random.choice([50.0, 200.0], (120 + FACADES, 4, 4)).repeat(4, 1).repeat(4, 2)

    def sign(self):
        return np.block([list(row) for row in self.panels[self.random.permutation(120)[:16].reshape(4, 4)]])

    def descriptors(self, sign, facade, share=1.0):
        """Where the wall is not facade, it is clutter."""
        image = np.tile(self.panels[120 + facade % FACADES], (8, 8))
        clutter = self.random.choice([50.0, 200.0], (32, 32)).repeat(4, 0).repeat(4, 1)
        image = np.where((self.random.random((8, 8)) < share).repeat(CELL, 0).repeat(CELL, 1), image, clutter)
        top, left = self.random.choice([24, 32, 40], 2)
        image[top : top + 4 * CELL, left : left + 4 * CELL] = sign
        image = cv2.GaussianBlur(image, (0, 0), 0.7) * self.random.uniform(0.8, 1.2)
        image = (image + self.random.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)
        grid = [cv2.KeyPoint(x, y, 2.5, 0) for x in range(8, 121, 8) for y in range(8, 121, 8)]
        histograms = cv2.SIFT.create().compute(image, grid)[1]
        return np.sqrt(histograms / histograms.sum(axis=1, keepdims=True))


def test_intra_normalisation_finds_an_object_on_another_facade_and_l2_does_not():
    recalls = {"intra": [], "l2": []}
    for wall in map(Facades, range(5)):
        model = vpr.fit_model([wall.descriptors(wall.sign(), n, n % 3 / 2) for n in range(OBJECTS)], words=32)
        signs = [wall.sign() for _ in range(OBJECTS)]
        views = [[wall.descriptors(sign, n + shift) for n, sign in enumerate(signs)] for shift in (0, 1)]
        for normalise, found in recalls.items():
            places, queries = (
                np.array([vpr.aggregate(x, model, normalise=normalise) for x in v]) for v in views
            )
            found.append(np.mean((queries @ places.T).argmax(axis=1) == np.arange(OBJECTS)))
    print(recalls)
    assert np.mean(recalls["intra"]) > 0.8
    assert np.mean(recalls["l2"]) < 0.1


def test_multivlad_doubles_the_map_of_small_crops_at_128_dimensions(data, photos):
    """The models see only the training photographs. A crop is a tenth of a London street image."""
    images = [read_image(path) for path in find_images(data / "msls_london/database", recursive=False)[::3]]
    corners = np.random.default_rng(0).uniform(0, 1 - 0.1**0.5, (len(images), 2))
    boxes = np.hstack([corners, corners + 0.1**0.5])[::3]
    crops = []
    for image, box in zip(images[::3], boxes, strict=True):
        left, top, right, bottom = np.rint(box * np.tile(image.shape[1::-1], 2)).astype(int)
        crops.append(image[top:bottom, left:right])

    precision = {}
    for tiles, some in ((False, photos), (True, photos[::4])):
        chosen = {"tiles": tiles, "whiten": 128, "words": 64}
        settings = vpr.load_settings("multivlad", overrides={"encoder": chosen}).encoder
        encoder = vpr.Encoder(settings, train(some.copy, settings))
        places = np.array([description.vectors for description in encoder.describe_batch(images)])
        queries = np.array([encoder.encode(crop) for crop in crops])
        assert places.shape[1:] == (14 if tiles else 1, 128)
        scores = (places @ queries.T).max(axis=1)
        precision[tiles] = np.mean(1 / (scores >= scores[::3].diagonal()).sum(axis=0))
    found = np.array([encoder.matched_region(*pair) for pair in zip(queries, places[::3], strict=True)])
    sides = np.minimum(found[:, 2:], boxes[:, 2:]) - np.maximum(found[:, :2], boxes[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    overlaps = shared / (0.1 + (found[:, 2:] - found[:, :2]).prod(axis=1) - shared)
    print(f"mAP {precision}, boxes that overlap {np.mean(shared > 0):.2f}, mean IoU {overlaps.mean():.2f}")
    assert precision[True] >= 2 * precision[False]
    assert np.mean(shared > 0) > 0.9
    assert overlaps.mean() > 0.25  # The whole image, as an answer, would score 0.1.


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (1 / 9, 4 / 9, 5 / 9, 7 / 9), (2 / 9, 0, 1, 5 / 9)])
def test_the_region_is_exact_when_similarity_follows_overlap(box):
    """Each of these boxes is the only one to cover the tiles in its proportions."""
    cells = [np.array([x, y, x + 1, y + 1]) * 18 // n for n in (1, 2, 3) for y in range(n) for x in range(n)]
    masks = np.zeros((15, 18, 18), np.float32)
    for mask, (left, top, right, bottom) in zip(
        masks, [np.rint(np.array(box) * 18).astype(int), *cells], strict=True
    ):
        mask[top:bottom, left:right] = ((right - left) * (bottom - top)) ** -0.5
    query, *place = masks.reshape(15, -1)
    encoder = vpr.Encoder.from_preset("multivlad")
    assert encoder.matched_region(query, np.array(place)) == pytest.approx(box, abs=1e-3)
    assert encoder.matched_region(query, np.array(place[:1])) is None
