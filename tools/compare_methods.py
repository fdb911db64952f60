#!/usr/bin/env python3
"""The table of docs/methods.md: every method's Recall@1, time and size, without and with SDE.

It searches as `vpr eval --set evaluation.rerank=0` does, but methods share decoded images, keypoints,
vocabularies and sums. That takes about 4 GB of memory.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from vpr import Encoder, LocalFeatures, Model, VprError, load_settings
from vpr.config import Settings
from vpr.config.encoder import EncoderSettings
from vpr.encoding import training
from vpr.encoding.adaptation import Adaptation
from vpr.encoding.aggregations.base import Sums
from vpr.encoding.encoder import open_features
from vpr.encoding.model_fit import training_record
from vpr.encoding.quantise import Quantiser
from vpr.evaluation.retrieval.formats import read_split
from vpr.evaluation.retrieval.metrics import score
from vpr.evaluation.retrieval.search import Ranking, Similarity
from vpr.evaluation.retrieval.split import Split, SplitRequest
from vpr.evaluation.workers.describer import Photo
from vpr.features.image import is_blank, to_grey
from vpr.features.sift import KeypointSift
from vpr.sources.images import find_images

SIFT = {"features": "sift", "words": 64, "local_dimensions": 128}
SMALL_SIFT = {"features": "sift", "local_row": False}
# A preset, and what is changed in its encoder. `adapt` stands for evaluation.adapt.
# Where no power is given, it is 1 without SDE and 0.5 with it.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "`fast`: dense VLAD, intra, then square root": ("fast", {"power": 0.5}),
    "intra-normalisation alone": ("fast", {}),
    "no normalisation": ("fast", {"normalise": "none"}),
    "L2": ("fast", {"normalise": "l2", "power": 1}),
    "signed square root": ("fast", {"normalise": "l2", "power": 0.5}),
    "centre adaptation": ("fast", {"adapt": True}),
    "whitened to 128": ("fast", {"whiten": 128}),
    "whitened to 128, 16-byte product code": ("fast", {"whiten": 128, "quantise": 16}),
    "bag of words, square root": ("fast", {"aggregation": "bow", "power": 0.5}),
    "ASMK": ("fast", {"aggregation": "asmk"}),
    "ASMK\\*": ("fast", {"aggregation": "asmk*"}),
    "residual normalisation": ("fast", {"unit_residuals": True}),
    "local coordinate systems, square root": ("fast", {"lcs": True, "power": 0.5}),
    "`multivlad`": ("multivlad", {"power": 0.5}),
    "`densevlad`": ("densevlad", {}),
    "Keypoint RootSIFT VLAD, 64 words": ("fast", SIFT),
    "plain SIFT": ("fast", SIFT | {"roots": [1]}),
    "residual normalisation, LCS, adaptation, square root": (
        "fast",
        SIFT | {"unit_residuals": True, "lcs": True, "adapt": True, "power": 0.5},
    ),
    "whitened to 128 ": ("fast", SIFT | {"whiten": 128}),
    "4 vocabularies, whitened to 128": ("fast", SIFT | {"vocabularies": 4, "whiten": 128}),
    "Multiroot, whitened to 128": ("fast", SIFT | {"roots": [1, 0.4, 0.5, 0.6], "whiten": 128}),
    "Fisher vector, 64 x 32, square root": (
        "fast",
        SMALL_SIFT | {"aggregation": "fisher", "words": 64, "normalise": "l2", "power": 0.5},
    ),
    "ASMK, 1,024 x 32": ("fast", SMALL_SIFT | {"aggregation": "asmk", "words": 1024}),
    "triangulation, 16 x 32, square root": (
        "fast",
        SMALL_SIFT | {"aggregation": "triangulation", "words": 16, "power": 0.5},
    ),
    "the same, democratic": ("fast", SMALL_SIFT | {"aggregation": "democratic", "words": 16, "power": 0.5}),
}
CASES = (
    ("gardens_point/day_right", "gardens_point/night_right"),
    ("gardens_point/day_left", "gardens_point/night_right"),
    ("msls_london", None),
)
HEADER = (
    "| Method | Night, right | Night, left | London | ms | Bytes |\n| --- | --- | --- | --- | --- | --- |"
)
_VOCABULARY = {"features", "words", "local_dimensions", "local_row", "roots", "vocabularies", "lcs"}
_keypoints: dict[int, LocalFeatures] = {}
_sums: dict[Any, Any] = {}
_vocabularies: dict[str, Model] = {}


class RememberedSift(KeypointSift):
    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        keys = [hash(image.tobytes()) for image in images]
        for key, image in zip(keys, images, strict=True):
            if key not in _keypoints:
                _keypoints[key] = super().extract([image])[0]
        return [_keypoints[key] for key in keys]


@cache
def read(photo: Photo, side: int | None) -> np.ndarray:
    return to_grey(photo.read(side))


def trained(settings: EncoderSettings, changes: dict[str, Any], photos: list[np.ndarray]) -> Encoder:
    source = RememberedSift(settings, None) if settings.features == "sift" else open_features(settings)
    if own := _VOCABULARY & set(changes):
        key = str([(name, changes[name]) for name in sorted(own)])
        key += settings.aggregation.replace("democratic", "triangulation")
        if key not in _vocabularies:
            plain = settings.unreduced()
            _vocabularies[key] = training.train(lambda: photos, plain, source=type(source)(plain, None))
    arrays = (_vocabularies[key] if own else Model.load(settings.model)).arrays
    model = Model(arrays, {"settings": training_record(settings, source)})
    return Encoder(
        settings,
        training.fit_reduction(model, lambda: photos, source, np.random.default_rng(0)),
        source=source,
    )


def summed(encoder: Encoder, photos: Sequence[Photo]) -> Iterator[list[Sums] | None]:
    """None for a blank image. Sums are kept until a method needs others."""
    settings, arrays = encoder.settings, encoder.model.arrays
    origins = arrays.get("adapted_centres", arrays["centres"]).tobytes() if settings.unit_residuals else None
    key = [
        arrays["centres"].tobytes(),
        origins,
        len(settings.vocabulary_roots),
        settings.aggregation == "democratic",
    ]
    if _sums.get("key") != key:
        _sums.clear()
        _sums["key"] = key
    with_entropy = settings.model_copy(update={"sde": True, "whiten": 0, "quantise": 0})
    summer = Encoder(with_entropy, encoder.model, source=type(encoder.source)(with_entropy, None))
    for photo in photos:
        if photo not in _sums:
            image = read(photo, encoder.preferred_side)
            sums = summer.sums(image)
            _sums[photo] = (
                None if is_blank(summer.source.working_image(image)) or not sums[0].counts.any() else sums
            )
        yield _sums[photo] and [
            each if settings.sde else each._replace(entropies=None) for each in _sums[photo]
        ]


def describe(encoder: Encoder, photos: Sequence[Photo], rows: int) -> np.ndarray:
    vectors = np.zeros((len(photos), rows, encoder.dimension), np.float32)
    for number, sums in enumerate(summed(encoder, photos)):
        if sums:
            vectors[number] = encoder.pipeline.vectors(sums)[:rows]
    return vectors


def recall(encoder: Encoder, split: Split, settings: Settings) -> tuple[float, float]:
    """Recall@1, and the mean bytes a place."""
    if settings.evaluation.adapt:
        adaptation = Adaptation(encoder)
        images = (read(photo, encoder.preferred_side) for photo in split.database)
        encoder = adaptation.adapted(map(adaptation.summer.describe, images))
    places = describe(encoder, split.database, 14 if encoder.settings.tiles else 1)
    queries = describe(encoder, split.queries, 1)[:, 0]
    size = np.mean([encoder.stored_bytes(place) for place in places[::10]])
    present = places[:, 0].any(axis=1)
    if encoder.settings.quantise:
        quantiser = Quantiser(encoder.model.arrays["codebook"], encoder.dimension)
        places[present, 0] = quantiser.decode(quantiser.encode(places[present, 0]))
    similarity = Similarity(places[present, 0].mean(axis=0) if encoder.is_dot_product else None, encoder)
    prepared = similarity.prepare(queries)
    scores = np.hstack([similarity(prepared, block) for block in np.array_split(places, 4)])
    best = (row.argmax(keepdims=True)[: int(query.any())] for query, row in zip(queries, scores, strict=True))
    rankings = [Ranking(match, np.zeros(len(match)), np.zeros(len(match))) for match in best]
    return score(split, split.subsets[0], rankings, [1]).recall[1], size


def milliseconds(encoder: Encoder, photos: Sequence[Photo]) -> float:
    """CPU time for one image, with nothing remembered."""
    fresh = Encoder(encoder.settings, encoder.model)
    images = [read(photo, encoder.preferred_side) for photo in photos]
    times = np.empty((3, len(images)))
    for repeat, number in np.ndindex(times.shape):
        start = time.process_time()
        fresh.describe(images[number])
        times[repeat, number] = time.process_time() - start
    return 1000 * times.min(axis=0).mean()


def measure(preset: str, changes: dict[str, Any], splits: list[Split], photos: list[np.ndarray]) -> list[str]:
    own = {"power": 0.5 if changes["sde"] else 1} | changes
    own.pop("adapt", None)
    try:
        settings = load_settings(preset, overrides={"encoder": own, "evaluation.adapt": "adapt" in changes})
    except VprError:  # SDE needs a normalisation.
        return ["-"] * 5
    encoder = trained(settings.encoder, own, photos)
    recalls, sizes = zip(*(recall(encoder, split, settings) for split in splits), strict=True)
    cost = milliseconds(encoder, splits[-1].database[::200])
    return [*(f"{100 * value:.1f}" for value in recalls), f"{cost:.1f}", f"{sizes[-1]:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds gardens_point, msls_london and training_photos")
    parser.add_argument("words", nargs="*", default=[""], help="only methods whose name has one of these")
    arguments = parser.parse_args()
    data, defaults = arguments.data, load_settings().evaluation
    splits = [
        read_split(SplitRequest(data / places, defaults, asked and data / asked)) for places, asked in CASES
    ]
    photos = [read(Photo(path), None) for path in find_images(data / "training_photos", recursive=False)]
    photos += [photo[:, ::-1] for photo in photos]
    print(HEADER)
    for name, (preset, changes) in METHODS.items():
        if any(word in name for word in arguments.words):
            off, on = (measure(preset, changes | {"sde": sde}, splits, photos) for sde in (False, True))
            print(
                "|",
                name.strip(),
                "|",
                " | ".join(map(" / ".join, zip(off, on, strict=True))),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
