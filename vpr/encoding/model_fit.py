"""Refusing a model under settings that it was not trained for."""

import json
from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.model import Model
from vpr.encoding.pipeline import array_suffix
from vpr.encoding.tables import look_up
from vpr.errors import VprError
from vpr.features.local import FeatureSource

_VOCABULARY = ("words", "local_dimensions", "local_row", "roots", "vocabularies")
# Whitening and quantisation are fitted to finished vectors.
_VECTOR = ("aggregation", "normalise", "power", "rotate", "unit_residuals", "lcs", "sde")


def training_record(settings: EncoderSettings, source: FeatureSource | None) -> dict[str, Any]:
    """What a model's `info["settings"]` holds."""
    own = settings.model_dump(mode="json", exclude={"model", "mask"})
    flat = {name: value for name, value in own.items() if not isinstance(value, dict)}
    return flat | (source.kind if source else {})


def check_fit(settings: EncoderSettings, model: Model, source: FeatureSource | None) -> None:
    wanted = training_record(settings, source)
    trained = training_record(EncoderSettings(), None) | model.info.get("settings", {})
    names = ["features", *source.kind] if source else []
    if not (source and source.is_global):
        family, trained_family = (look_up("aggregation", s["aggregation"]).family for s in (wanted, trained))
        names += [*["aggregation"] * (family != trained_family), *_VOCABULARY, *["lcs"] * settings.lcs]
    if settings.quantise:
        names += ["quantise", "whiten"]
    elif settings.whiten > trained["whiten"]:
        names += ["whiten"]
    if settings.whiten or settings.quantise:
        names += [*_VECTOR, *["sde_joint", "sde_epsilon"] * settings.sde]
    for name in names:
        if wanted[name] != trained.get(name):
            given, fitted = (json.dumps(values.get(name)) for values in (wanted, trained))
            raise VprError(
                f"encoder.{name} is {given} but the model {settings.model} was trained with {fitted}; "
                "use the settings that it was trained with, or fit another with `vpr train`"
            )
    if source and not source.is_global:
        _check_shapes(settings, model, source.dimension)


def _check_shapes(settings: EncoderSettings, model: Model, dimension: int) -> None:
    """The kernels do not check bounds, so a header is not taken at its word."""
    words, width = settings.words, min(settings.local_dimensions, dimension)
    for suffix in map(array_suffix, range(len(settings.vocabulary_roots))):
        shapes = {
            name.removesuffix(suffix): a.shape for name, a in model.arrays.items() if name.endswith(suffix)
        }
        projection = shapes.get("projection", ())
        if not (
            shapes.get("centres") == shapes.get("adapted_centres", (words, width)) == (words, width)
            and shapes.get("rotations", (words, width, width)) == (words, width, width)
            and projection[1:] == (dimension,)
            and projection[0] >= (width if width < dimension else min(dimension, 32))
            and model.arrays["centres" + suffix].dtype == np.float32
        ):
            raise VprError(f"the arrays of the model {settings.model} do not fit its header; train it again")
