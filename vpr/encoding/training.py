"""Fitting a model to a stream of images, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from vpr.config.encoder import EncoderSettings
from vpr.encoding.adaptation import Adaptation
from vpr.encoding.aggregations.base import Arrays
from vpr.encoding.dense_source import DenseSift, can_fuse
from vpr.encoding.description import Description
from vpr.encoding.embedding import embed, fit_embedding, rooted
from vpr.encoding.encoder import Encoder, open_features
from vpr.encoding.model import Model
from vpr.encoding.model_fit import training_record
from vpr.encoding.pipeline import array_suffix
from vpr.encoding.quantise import fit_codebook
from vpr.encoding.tables import look_up
from vpr.encoding.whitening import fit_whitening, reduce
from vpr.errors import VprError
from vpr.features.image import is_blank, to_grey
from vpr.features.local import FeatureSource, LocalFeatures
from vpr.parallel import ahead, batches
from vpr.sampling import reservoir

MAX_VOCABULARY_IMAGES = 600
MAX_WHITENING_VECTORS = 10_000
_WHITENING_BYTES = 1 << 30
_DESCRIPTORS = 200_000
Images = Callable[[], Iterable[np.ndarray]]  # Starts a pass over the images.


def train(
    images: Images,
    settings: EncoderSettings,
    seed: int = 0,
    source: FeatureSource | None = None,
    refine: Callable[[Model], Model] = lambda model: model,
) -> Model:
    """`refine` may improve the vocabulary before any whitening is fitted to it."""
    source = source or open_features(settings)
    if source.is_global and not (settings.whiten or settings.quantise):
        raise VprError(f"encoder.features {settings.features} needs no model; only encoder.whiten is trained")
    look_up("aggregation", settings.aggregation)  # Refuse a misspelt name before reading any image.
    random = np.random.default_rng(seed)
    model = Model({}, {"seed": seed, "settings": training_record(settings, source)})
    if not source.is_global:
        usable = (image for image in map(source.working_image, images()) if not is_blank(to_grey(image)))
        sample = reservoir(usable, MAX_VOCABULARY_IMAGES, random)
        model = refine(Model(_fit_source(source, sample, random, seed), {"images": len(sample)} | model.info))
    return fit_reduction(model, images, source, random)


def adapt(images: Images, settings: EncoderSettings, seed: int, source: FeatureSource) -> Model:
    """The model of `settings`, with its centres adapted to these images and any whitening fitted anew."""
    adaptation = Adaptation(Encoder(settings.unreduced(), source=source))
    adapted = adaptation.adapted(_described(adaptation.summer, images)).model
    arrays = {name: a for name, a in adapted.arrays.items() if not name.startswith(("whitening", "codebook"))}
    info = adapted.info | {"adapted": True, "settings": training_record(settings, source)}
    return fit_reduction(Model(arrays, info), images, source, np.random.default_rng(seed))


def _fit_source(
    source: FeatureSource, sample: list[np.ndarray], random: np.random.Generator, seed: int
) -> Arrays:
    settings = source.settings
    count = descriptors_wanted(settings)
    drawn = gather(source.sample(sample, count, random), settings)
    if isinstance(source, DenseSift) and can_fuse(settings) and settings.local_dimensions < source.dimension:
        projection = fit_embedding(drawn.descriptors, settings)
        points = gather(source.sample(sample, count, random, projection), settings).descriptors
        aggregation = look_up("aggregation", settings.aggregation)
        return aggregation.fit(points, settings, seed) | {"projection": projection}
    return fit_vocabularies(drawn, settings, seed)


def descriptors_wanted(settings: EncoderSettings) -> int:
    return max(_DESCRIPTORS, 30 * settings.words)


def gather(features: Iterable[LocalFeatures], settings: EncoderSettings) -> LocalFeatures:
    """Descriptors and positions from many images, if they are enough to train on."""
    parts = list(features)
    count, needed = sum(len(part.descriptors) for part in parts), max(10 * settings.words, 1000)
    if count < needed:
        raise VprError(f"the images hold {count} local features and {needed} are needed; give more images")
    return LocalFeatures(
        np.concatenate([part.descriptors for part in parts]),
        np.concatenate([part.positions for part in parts]),
    )


def fit_vocabularies(features: LocalFeatures, settings: EncoderSettings, seed: int) -> Arrays:
    arrays: Arrays = {}
    for number, root in enumerate(settings.vocabulary_roots):
        projection = fit_embedding(rooted(features.descriptors, root), settings)
        points = embed(features, root, projection, settings)
        own = look_up("aggregation", settings.aggregation).fit(points, settings, seed + number)
        arrays |= {name + array_suffix(number): a for name, a in (own | {"projection": projection}).items()}
    return arrays


def fit_reduction(model: Model, images: Images, source: FeatureSource, random: np.random.Generator) -> Model:
    """Add any whitening and quantisation that the source's settings ask for, in another pass."""
    encoder = Encoder(source.settings.unreduced(), model, source=source)
    return with_reduction(model, _vectors(encoder, images), source.settings, random)


def with_reduction(
    model: Model, rows: Iterator[np.ndarray], settings: EncoderSettings, random: np.random.Generator
) -> Model:
    if not (settings.whiten or settings.quantise):
        return model
    if (first := next(rows, None)) is None:
        raise VprError("every image is blank; give images with something to see")
    size = min(MAX_WHITENING_VECTORS, max(_WHITENING_BYTES // first.nbytes, 2 * settings.whiten, 256))
    vectors, arrays = np.array(reservoir(chain([first], rows), size, random)), dict(model.arrays)
    if settings.whiten:
        arrays |= fit_whitening(vectors, settings.whiten)
        vectors += arrays["whitening_mean"]
    if settings.quantise:
        vectors = reduce(vectors, arrays, settings)
        arrays["codebook"] = fit_codebook(vectors, settings.quantise, int(random.integers(1 << 30)))
    return Model(arrays, model.info)


def _described(encoder: Encoder, images: Images) -> Iterator[Description]:
    with threadpool_limits(1, user_api="blas"):
        yield from chain.from_iterable(ahead(encoder.describe_batch, batches(images(), encoder.source.batch)))


def _vectors(encoder: Encoder, images: Images) -> Iterator[np.ndarray]:
    for described in _described(encoder, images):
        yield from (row.copy() for row in described.vectors if row.any() and not described.blank)
