"""Compiling kernels, and keeping their machine code for later runs."""

import atexit
import gc
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from vpr.locking import FileLock
from vpr.parallel import cores

_compile: Any = njit  # Its annotations do not know all its options.
_config: Any = config
_redirecting = threading.Lock()
_IMPORT = re.compile(r"^ *(?:from|import) [^\n(]*(?:\([^)]*\))?", re.MULTILINE)
_PATIENCE = 30.0  # Seconds, after which a process that holds up a kernel is taken to be stopped.
_MOST_COMPILERS = 4  # Each takes some 300 MB.


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _read(source: Path) -> tuple[bytes, set[Path]]:
    """A file's text, and the files that it imports from its own folder and from this one."""
    text = source.read_bytes()
    names = set(re.findall(r"\w+", " ".join(_IMPORT.findall(text.decode(errors="replace")))))
    return text, {file for file in _modules(source.parent) if file.stem in names}


@cache
def _modules(folder: Path) -> set[Path]:
    return {*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}


def _state(source: Path) -> str:
    files, found = set[Path](), {source}
    while found:
        files |= found
        found = {imported for file in found for imported in _read(file)[1]} - files
    return _digest(b"".join(_read(file)[0] for file in sorted(files)))


@cache
def _cache_folder(source: Path) -> Path | None:
    """A folder for each state of the sources, as numba watches only a kernel's own file, not its imports.

    It is never in the package: pip would leave it there, where it hides a later editable install.
    """
    home = _config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    try:
        states = Path(home, "vpr", "kernels", _digest(bytes(source))).expanduser().absolute()
        folder = states / _state(source)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # It cannot be written, or there is no home.
        return None
    for outdated in set(states.iterdir()) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    return folder


@contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Waits for another process that is compiling the same kernel, which can then be loaded."""
    deadline = time.monotonic() + _PATIENCE
    with ExitStack() as held:
        while time.monotonic() < deadline:
            try:
                held.enter_context(closing(FileLock(lock)))
            except BlockingIOError:
                time.sleep(0.02)
                continue
            except OSError:  # The folder has gone; numba will make it again.
                pass
            break
        yield


def _compile_in_turn(compile: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    with global_compiler_lock, _turn(lock), ExitStack() as paused:
        if gc.isenabled():  # The compiler's many objects would be searched again and again.
            gc.disable()
            paused.callback(gc.enable)
        return compile(signature)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on first use. It may use the kernels and constants of its own folder and of this one."""
    source = Path(function.__code__.co_filename)
    with _redirecting:
        folder = _cache_folder(source) if source.is_file() else None
        # numba reads the setting as it decorates, so the host program's own kernels are not affected.
        hosts, _config.CACHE_DIR = _config.CACHE_DIR, str(folder or "")
        try:
            compiled = _compile(nogil=True, cache=bool(folder), **_COMMON, **options)(function)
        finally:
            _config.CACHE_DIR = hosts
    if folder and compiled is not function:
        compiled.compile = partial(_compile_in_turn, compiled.compile, folder / f"{function.__name__}.lock")
    return compiled


def float_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they are vectorised. It must not compute with NaN."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})


_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
inline = _compile(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)


class _SpareCores(event.Listener):
    """Other processes that fill the cache, since numba compiles only one function at a time."""

    def __init__(self) -> None:
        self.expected: dict[Callable[[], object], bool] = {}  # Whether each has been handed out.

    def on_start(self, compiling: Any) -> None:
        if not isinstance(vars(compiling.data["dispatcher"]).get("compile"), partial):
            return  # It is the host's, or cannot be kept.
        tasks = [task for task, is_handed_out in self.expected.items() if not is_handed_out]
        self.expected |= dict.fromkeys(tasks, True)
        count = min(cores() - 1, _MOST_COMPILERS, len(tasks))
        for first in range(count):
            self._start(tasks[first::count])

    def on_end(self, compiling: Any) -> None:
        pass

    def _start(self, tasks: list[Callable[[], object]]) -> None:
        lines = [f"import sys; sys.path[:] = {list(map(str, sys.path))!r}"]
        lines += [f"import {task.__module__}; {task.__module__}.{task.__name__}()" for task in tasks]
        quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with suppress(OSError):
            atexit.register(_end, subprocess.Popen([sys.executable, "-c", "\n".join(lines)], **quiet))


def _end(process: subprocess.Popen) -> None:
    process.kill()
    process.wait()


_spare_cores = _SpareCores()
event.register("numba:compile", _spare_cores)


def expect(*tasks: Callable[[], object]) -> None:
    """Name functions whose kernels are needed soon. Once any must be compiled, spare cores run these."""
    if Path(sys.executable or "").name.startswith("python"):  # Else Python is embedded in another program.
        for task in tasks:
            _spare_cores.expected.setdefault(task, False)
