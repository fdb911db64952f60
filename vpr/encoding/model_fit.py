"""Refusing a model under settings that it was not trained for."""

import json
from typing import Any

from vpr.config.encoder import EncoderSettings
from vpr.encoding.model import Model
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
