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
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="YAML file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; see `vpr settings`.")
]


def resolve_settings(
    preset: str | None,
    config: Path | None,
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
