"""Fitting a model to a stream of images, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.dense import dense_descriptors
from vpr.encoding.encoder import Encoder, read_mask
from vpr.encoding.model import Model
from vpr.encoding.whitening import fit_whitening
from vpr.errors import VprError
from vpr.features import rootsift
from vpr.features.dense import DenseGrid
from vpr.features.image import is_blank
from vpr.features.projection import fit_projection

MAX_VOCABULARY_IMAGES = 600
MAX_WHITENING_IMAGES = 10_000
_DESCRIPTORS = 200_000
_LANDMARK_DIMENSIONS = 32
T = TypeVar("T")


def train(images: Callable[[], Iterable[np.ndarray]], settings: EncoderSettings, seed: int = 0) -> Model:
    """`images` starts a pass over the images; whitening needs a second one."""
    random = np.random.default_rng(seed)
    mask = read_mask(settings.mask)
    grid = DenseGrid(settings, mask)
    usable = (grey for grey in map(grid.working_image, images()) if not is_blank(grey))
    sample = _reservoir(usable, MAX_VOCABULARY_IMAGES, random)

    def descriptors(projection: np.ndarray | None) -> np.ndarray:
        drawn = np.concatenate(
            [
                np.empty((0, rootsift.DIMENSIONS if projection is None else len(projection)), np.float32),
                *draw(projection),
            ]
        )
        if len(drawn) < (needed := max(10 * settings.words, 1000)):
            raise VprError(
                f"the images hold {len(drawn)} local features and {needed} are needed; give more images"
            )
        return drawn

    def draw(projection: np.ndarray | None) -> Iterator[np.ndarray]:
        share = _DESCRIPTORS // max(len(sample) * len(settings.bin_sizes), 1)
        for grey in sample:
            for scale, clear in grid.scales(grey):
                found, _ = dense_descriptors(
                    scale, clear, projection, every=max(1, clear.size // (8 * share))
                )
                yield found[random.permutation(len(found))[:share]]

    reduced = settings.local_dimensions < rootsift.DIMENSIONS
    points = descriptors(None)
    projection = fit_projection(points, settings.local_dimensions if reduced else _LANDMARK_DIMENSIONS)
    centres = kmeans(descriptors(projection) if reduced else points, settings.words, seed)
    info = {
        "images": len(sample),
        "seed": seed,
        "settings": settings.model_dump(mode="json", exclude={"model", "mask"}),
    }
    model = Model({"centres": centres, "projection": projection}, info)
    if not settings.whiten:
        return model
    encoder = Encoder(settings.model_copy(update={"whiten": 0}), model, mask)
    vectors = (described.vector for described in map(encoder.describe, images()) if not described.blank)
    whitening = fit_whitening(np.array(_reservoir(vectors, MAX_WHITENING_IMAGES, random)), settings.whiten)
    return Model(model.arrays | whitening, info)


def kmeans(points: np.ndarray, words: int, seed: int) -> np.ndarray:
    import faiss

    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
    clustering = faiss.Kmeans(points.shape[1], words, niter=25, seed=seed, **limits)
    clustering.train(np.ascontiguousarray(points, np.float32))
    return clustering.centroids


def _reservoir(items: Iterable[T], size: int, random: np.random.Generator) -> list[T]:
    """A uniform sample from a stream of unknown length."""
    sample: list[T] = []
    for seen, item in enumerate(items):
        if seen < size:
            sample.append(item)
        elif (slot := random.integers(seen + 1)) < size:
            sample[slot] = item
    return sample
