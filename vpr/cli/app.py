"""The table of commands."""

from typing import Annotated

import typer

import vpr
from vpr.cli import calibrate, demo, eval_loops, node, run, serve, settings
from vpr.cli.compare import compare
from vpr.cli.encode import encode
from vpr.cli.eval import evaluate
from vpr.cli.map import app as map_commands
from vpr.cli.pairs import pairs
from vpr.cli.query import query
from vpr.cli.train import train

app = typer.Typer(
    help="Visual place recognition and loop closure for robots.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vpr {vpr.__version__}")
        raise typer.Exit


@app.callback()
def _group(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    from vpr.report.ledger import release_folders

    context.call_on_close(release_folders)


app.command("demo")(demo.demo)
app.command("run")(run.run)
app.command("node", context_settings=node.PASS_ROS_ARGUMENTS)(node.node)
app.command("serve")(serve.serve)
app.command("eval-loops")(eval_loops.eval_loops)
app.command("calibrate")(calibrate.calibrate)
app.command("eval")(evaluate)
app.command("compare")(compare)
app.command("encode")(encode)
app.command("train")(train)
app.command("query")(query)
app.command("pairs")(pairs)
app.add_typer(map_commands, name="map")
app.command("settings")(settings.show)
