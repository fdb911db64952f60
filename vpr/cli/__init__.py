"""The `vpr` command. Command modules import what is heavy inside their functions, to keep `--help` quick."""

import gc
import os
import sys
from typing import Any

import typer

from vpr.errors import VprError

_USAGE_ERROR: Any = typer.BadParameter.__base__  # Typer has no public name for it.


def main() -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # It would add its own lines to ours.
    from vpr.cli.app import app

    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="vpr", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except VprError as error:
        sys.exit(f"vpr: {error}")
    except OSError as error:
        sys.exit(f"vpr: {error.filename}: {error.strerror}" if error.filename else f"vpr: {error}")
    except _USAGE_ERROR as error:
        command = error.ctx.command_path if error.ctx else "vpr"
        print(f"vpr: {error.format_message().rstrip('.')}; see `{command} --help`", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # Otherwise the interpreter spends a quarter of a second taking numba apart.
