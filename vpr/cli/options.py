"""Options that the commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.config import Settings

Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Folder for the results.")]
Preset = Annotated[
    str | None,
    typer.Option(
        "--preset", metavar="NAME", help="fast (the default), densevlad, multivlad, sde or learned."
    ),
]
Config = Annotated[
    list[Path] | None,
    typer.Option("--config", metavar="FILE", help="YAML file of settings; a later one beats an earlier."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; see `vpr settings`.")
]
Dataset = Annotated[
    Path, typer.Argument(metavar="DATASET", help="A folder with database/ and queries/, or a split file.")
]
Queries = Annotated[
    Path | None,
    typer.Option("--queries", metavar="DIR", help="Folder of the query images, if it is elsewhere."),
]
Images = Annotated[
    Path | None, typer.Option("--images", metavar="DIR", help="Folder of the images that a split file lists.")
]
Radius = Annotated[
    float | None, typer.Option("--radius", metavar="METRES", help="A match this near is right; usually 25.")
]
Tolerance = Annotated[
    int | None,
    typer.Option("--tolerance", metavar="FRAMES", help="The same for aligned traverses; 2 by default."),
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
MapFile = Annotated[Path, typer.Argument(metavar="MAP", help="A map file.")]


def evaluation_flags(radius: float | None, tolerance: int | None, scheduler: str | None) -> dict[str, object]:
    return {"evaluation.radius": radius, "evaluation.tolerance": tolerance, "evaluation.scheduler": scheduler}


def resolve_settings(
    preset: str | None,
    config: list[Path] | None,
    assignments: list[str] | None,
    flags: dict[str, Any] | None = None,
) -> "Settings":
    """`flags` maps dotted keys to a command's own options; None means that the option was not given."""
    from vpr.config import load_settings
    from vpr.config.loading import parse_yaml

    overrides = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise VprError(f"--set takes key=value, as in --set database.capacity=5000; got {assignment!r}")
        overrides[key] = parse_yaml(value, f"--set {key}")
    overrides.update({key: value for key, value in (flags or {}).items() if value is not None})
    return load_settings(preset, config, overrides)
