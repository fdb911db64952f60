"""`vpr encode`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Images, Out, Preset, Queries, Scheduler, resolve_settings
from vpr.cli.terminal import track


def encode(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="What `vpr run` or `vpr eval` reads: a folder, bag or data set."
        ),
    ],
    queries: Queries = None,
    images: Images = None,
    scheduler: Scheduler = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write descriptors as .npy, with the images' names, for `vpr eval --descriptors` or other tools."""
    from vpr.jobs.encoding import encode_images

    settings = resolve_settings(preset, config, assignments, {"evaluation.scheduler": scheduler})
    encoded = encode_images(
        source, settings, out, queries=queries, images=images, protect=config or (), progress=track
    )
    print(*encoded.summary["notes"], sep="\n")
