"""Fitting a model to the user's images."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from vpr.config import Settings
from vpr.encoding import training
from vpr.encoding.encoder import open_features
from vpr.encoding.model import Model
from vpr.features.local import FeatureSource
from vpr.geometry import earth_centred
from vpr.jobs.job import DEFAULTS, job
from vpr.progress import Progress, silently
from vpr.report.output import MODEL, check_output, prepare_output, write_config, write_json
from vpr.sources.folder import FileSource
from vpr.sources.opening import open_source
from vpr.sources.source import Source

_MASK = "model-mask.png"
_FILES = (MODEL, _MASK, "config.yaml", "summary.json")


class Trained(NamedTuple):
    folder: Path
    summary: dict[str, Any]


@job
def train_model(
    path: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    seed: int = 0,
    adapt: bool = False,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> Trained:
    """`vpr train`. The folder's config.yaml holds the settings that use the model."""
    inputs = [*protect, Path(settings.encoder.model) if adapt else None]
    check_output(out, _FILES, inputs)
    features = open_features(settings.encoder)
    given = settings.source.model_fields_set
    reading = settings.source.model_copy(update={} if "recursive" in given else {"recursive": True})
    with open_source(path, reading, preferred_side=features.preferred_side) as source:

        def images() -> Iterator[np.ndarray]:
            return (frame.image for frame in progress(source, "reading", source.total))

        if adapt:
            model = training.adapt(images, settings.encoder, seed, features)
        else:
            refine = partial(_finetuned, source, features, seed, progress)
            model = training.train(images, settings.encoder, seed, features, refine)

    folder = prepare_output(out, "train", _FILES, inputs)  # Only now, so that a failure loses no model.
    _save(folder, model, features.mask, settings)
    summary = {
        "source": path,
        "geotags": settings.source.geotags,
        "fingerprint": model.fingerprint,
        "skipped": source.skipped,
        "notes": source.notes,
    } | model.info
    write_json(folder / "summary.json", summary)
    return Trained(folder, summary)


def _save(folder: Path, model: Model, mask: np.ndarray | None, settings: Settings) -> None:
    """The folder needs nothing outside it, so it can be moved."""
    model.save(folder / MODEL)
    if mask is not None:
        cv2.imencode(".png", mask)[1].tofile(folder / _MASK)
    encoder = settings.encoder.model_copy(update={"model": MODEL, "mask": settings.encoder.mask and _MASK})
    source = settings.source.model_copy(update={"geotags": None})  # They were the training images'.
    write_config(folder, settings.model_copy(update={"encoder": encoder, "source": source}))


def _finetuned(source: Source, features: FeatureSource, seed: int, progress: Progress, model: Model) -> Model:
    if features.settings.aggregation != "netvlad" or not features.settings.netvlad.epochs:
        return model
    from vpr.encoding.finetuning import GeotaggedImage, finetune

    def geotagged() -> Iterator[GeotaggedImage]:
        for frame in progress(source, "extracting", source.total):
            if frame.gps:
                folder = source.paths[int(frame.id or 0)].parent if isinstance(source, FileSource) else ""
                position = earth_centred(frame.gps.latitude, frame.gps.longitude)
                yield GeotaggedImage(frame.image, position, str(folder), frame.stamp)

    return finetune(
        model, geotagged(), features, seed, lambda epochs: progress(epochs, "fine-tuning", len(epochs))
    )
