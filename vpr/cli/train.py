"""`vpr train`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings
from vpr.cli.terminal import track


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
    from vpr.jobs.training import train_model

    settings = resolve_settings(preset, config, assignments)
    folder, summary = train_model(
        path, settings, out, seed=seed, adapt=adapt, protect=config or (), progress=track
    )
    skipped = [f"Skipped {count} frames: {reason}." for reason, count in summary["skipped"].items()]
    print(*skipped, *summary["notes"], f"Model {summary['fingerprint']}: {folder / 'model.npz'}", sep="\n")
    print(f"Use it with --config {folder / 'config.yaml'}")
