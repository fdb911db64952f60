"""Other processes that fill the kernels' cache, since numba compiles only one function at a time."""

import atexit
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import event

from vpr.features.jit import is_kept
from vpr.parallel import cores

_MOST_PROCESSES = 4
Task = Callable[[], object]
_expected: dict[Task, bool] = {}  # Whether each has been handed out.


def expect(*tasks: Task) -> None:
    """Name functions whose kernels are needed soon. Once any must be compiled, spare cores run these."""
    for task in tasks:
        _expected.setdefault(task, False)


class _Compilations(event.Listener):
    def on_start(self, compiling: Any) -> None:
        # Where Python is embedded, the executable is the host program.
        if is_kept(compiling.data["dispatcher"]) and Path(sys.executable or "").name.startswith("python"):
            tasks = [task for task, is_handed_out in _expected.copy().items() if not is_handed_out]
            _expected.update(dict.fromkeys(tasks, True))
            count = min(cores() - 1, _MOST_PROCESSES, len(tasks))
            for first in range(count):
                _start(tasks[first::count])

    def on_end(self, compiling: Any) -> None:
        pass


def _start(tasks: list[Task]) -> None:
    lines = [f"import sys; sys.path[:] = {list(map(str, sys.path))!r}"]
    lines += [f"import {task.__module__}; {task.__module__}.{task.__name__}()" for task in tasks]
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with suppress(OSError):
        process = subprocess.Popen([sys.executable, "-c", "\n".join(lines)], **quiet)
        threading.Thread(target=process.wait, name="vpr-compiler", daemon=True).start()
        atexit.register(process.kill)


event.register("numba:compile", _Compilations())
