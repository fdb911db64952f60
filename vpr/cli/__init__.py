"""The `vpr` command. Command modules import what is heavy inside their functions, to keep `--help` quick."""

import os
import sys

from vpr.errors import VprError


def main() -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # It would add its own lines to ours.
    from vpr.cli.app import app

    try:
        app(prog_name="vpr")
    except VprError as error:
        sys.exit(f"vpr: {error}")
    except OSError as error:
        sys.exit(f"vpr: {error.filename}: {error.strerror}" if error.filename else f"vpr: {error}")
