"""The table of commands."""

import typer

from vpr.cli import settings

app = typer.Typer(
    help="Visual place recognition and loop closure for robots.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    pass


app.command("settings")(settings.show)
