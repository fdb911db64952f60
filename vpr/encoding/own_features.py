"""Aggregating local features that the caller extracted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr.config import load_settings
from vpr.config.encoder import EncoderSettings
from vpr.encoding import training
from vpr.encoding.model import Model
from vpr.encoding.model_fit import check_fit, training_record
from vpr.encoding.pipeline import Pipeline
from vpr.errors import VprError
from vpr.features.local import LocalFeatures

_DEFAULTS = {"features": "own", "words": 64, "local_row": False}


def aggregate(features: LocalFeatures | np.ndarray, model: Model | np.ndarray, **settings: Any) -> np.ndarray:
    """One image's vector, or with `tiles=True` its 14.

    `features` may be just descriptors, one a row, and `model` just a vocabulary's centres. `settings` are
    the encoder's, and replace those that the model was fitted with.
    """
    if not isinstance(model, Model):
        centres = _matrix(model, "the centres")
        shape = dict(zip(("words", "local_dimensions"), centres.shape, strict=True))
        model = Model({"centres": centres}, {"settings": _DEFAULTS | shape})
    chosen = _settings(model.info["settings"] | settings)
    check_fit(chosen, model, None)
    features = _checked(features, chosen)
    expected = model.arrays.get("projection", model.arrays["centres"]).shape[1]
    if features.descriptors.shape[1] != expected:
        raise VprError(
            f"the descriptors have {features.descriptors.shape[1]} dimensions; this model needs {expected}"
        )
    vectors = _vectors(features, chosen, model)
    return vectors if chosen.tiles else vectors[0]


def fit_model(images: Sequence[LocalFeatures | np.ndarray], seed: int = 0, **settings: Any) -> Model:
    """A model for `aggregate`, from the features of each of several images."""
    widths = {_matrix(getattr(image, "descriptors", image), "the descriptors").shape[1] for image in images}
    if len(widths) != 1:
        raise VprError("give the features of at least one image, with descriptors all of one length")
    chosen = _settings(_DEFAULTS | {"local_dimensions": widths.pop()} | settings)
    checked, random = [_checked(features, chosen) for features in images], np.random.default_rng(seed)
    share = -(-training.descriptors_wanted(chosen) // len(checked))
    drawn = training.gather((features.drawn(share, random) for features in checked), chosen)
    info = {"images": len(checked), "seed": seed, "settings": training_record(chosen, None)}
    model = Model(training.fit_vocabularies(drawn, chosen, seed), info)
    whole = chosen.unreduced()
    rows = (row for found in checked if len(found.descriptors) for row in _vectors(found, whole, model))
    return training.with_reduction(model, rows, chosen, random)


def _vectors(features: LocalFeatures, settings: EncoderSettings, model: Model) -> np.ndarray:
    pipeline = Pipeline(settings, model.arrays, has_keypoints=features.orientations is not None)
    return pipeline.vectors(pipeline.sums(features))


def _settings(values: dict[str, Any]) -> EncoderSettings:
    return load_settings(overrides={"encoder": values}).encoder


def _matrix(values: Any, name: str) -> np.ndarray:
    matrix = np.asarray(values)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or not np.isfinite(matrix).all():
        raise VprError(
            f"{name} must be a matrix of finite numbers, one a row; got {matrix.dtype} {matrix.shape}"
        )
    return np.ascontiguousarray(matrix, np.float32)


def _checked(features: LocalFeatures | np.ndarray, settings: EncoderSettings) -> LocalFeatures:
    if not isinstance(features, LocalFeatures):
        descriptors = _matrix(features, "the descriptors")
        reduced = settings.local_dimensions < descriptors.shape[1]
        if settings.tiles or settings.sde or (settings.local_row and reduced):
            raise VprError(
                "tiles, sde and local_row need positions; pass LocalFeatures(descriptors, positions)"
            )
        return LocalFeatures(descriptors, np.zeros((len(descriptors), 2)))
    descriptors = _matrix(features.descriptors, "the descriptors")
    positions = _matrix(features.positions, "the positions")
    if positions.shape != (len(descriptors), 2) or (abs(positions - 0.5) > 0.5).any():
        raise VprError("give each descriptor an x and y from 0 to 1: divide by the image's width and height")
    shapes = [
        None if given is None else np.asarray(given) for given in (features.scales, features.orientations)
    ]
    for values in (given for given in shapes if given is not None):
        if values.shape != (len(descriptors),) or not (np.isfinite(values) & (values >= 0)).all():
            raise VprError("give each descriptor one scale and one orientation, neither below 0")
    return LocalFeatures(descriptors, positions, shapes[0], shapes[1])
