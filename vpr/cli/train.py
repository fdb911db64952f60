"""`vpr train`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings

if TYPE_CHECKING:
    import numpy as np

    from vpr.encoding.model import Model
    from vpr.features.local import FeatureSource
    from vpr.sources.source import Source

MASK = "model-mask.png"
FILES = ("model.npz", MASK, "config.yaml", "summary.json")


def train(
    path: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A folder (with its subfolders), bag, video or data set.")
    ],
    seed: Annotated[int, typer.Option(min=0, max=2**30, help="For sampling and k-means.")] = 0,
    adapt: Annotated[
        bool,
        typer.Option("--adapt", help="Keep encoder.model's vocabulary, and adapt its centres to SOURCE."),
    ] = False,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Fit a model to your images, for the encoder settings given. Then use --config DIR/config.yaml."""
    import cv2

    from vpr.cli.terminal import track
    from vpr.encoding import training
    from vpr.encoding.encoder import open_features
    from vpr.report.output import check_output, prepare_output, write_config, write_json
    from vpr.sources.opening import open_source

    settings = resolve_settings(preset, config, assignments)
    inputs = [*(config or ()), Path(settings.encoder.model) if adapt else None]
    check_output(out, FILES, inputs)
    features = open_features(settings.encoder)
    given = settings.source.model_fields_set
    reading = settings.source.model_copy(update={} if "recursive" in given else {"recursive": True})
    with open_source(path, reading, preferred_side=features.preferred_side) as source:

        def images() -> Iterator["np.ndarray"]:
            return (frame.image for frame in track(source, "reading", source.total))

        if adapt:
            model = training.adapt(images, settings.encoder, seed, features)
        else:
            refine = partial(_finetuned, source, features, seed)
            model = training.train(images, settings.encoder, seed, features, refine)

    folder = prepare_output(out, "train", FILES, inputs)  # Only now, so that a failure loses no model.
    model.save(folder / "model.npz")
    # The folder needs nothing outside it, so it can be moved. The geotags were those of the training images.
    if features.mask is not None:
        cv2.imencode(".png", features.mask)[1].tofile(folder / MASK)
    encoder = settings.encoder.model_copy(
        update={"model": "model.npz", "mask": settings.encoder.mask and MASK}
    )
    untagged = settings.source.model_copy(update={"geotags": None})
    write_config(folder, settings.model_copy(update={"encoder": encoder, "source": untagged}))
    summary = {
        "source": path,
        "geotags": settings.source.geotags,
        "fingerprint": model.fingerprint,
        "skipped": source.skipped,
        "notes": source.notes,
    }
    write_json(folder / "summary.json", summary | model.info)
    skipped = [f"Skipped {count} frames: {reason}." for reason, count in source.skipped.items()]
    print(*skipped, *source.notes, f"Model {model.fingerprint}: {folder / 'model.npz'}", sep="\n")
    print(f"Use it with --config {folder / 'config.yaml'}")


def _finetuned(source: "Source", features: "FeatureSource", seed: int, model: "Model") -> "Model":
    if features.settings.aggregation != "netvlad" or not features.settings.netvlad.epochs:
        return model
    from vpr.cli.terminal import track
    from vpr.encoding.finetuning import Sighting, finetune
    from vpr.geometry import earth_centred
    from vpr.sources.folder import FileSource

    def sightings() -> Iterator[Sighting]:
        for frame in track(source, "extracting", source.total):
            if frame.gps:
                folder = (
                    str(source.paths[int(frame.id or 0)].parent) if isinstance(source, FileSource) else ""
                )
                position = earth_centred(frame.gps.latitude, frame.gps.longitude)
                yield Sighting(frame.image, position, folder, frame.stamp)

    return finetune(
        model, sightings(), features, seed, lambda epochs: track(epochs, "fine-tuning", len(epochs))
    )
