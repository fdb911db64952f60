"""Compiling kernels, and keeping their machine code for later runs."""

import gc
import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core.compiler_lock import global_compiler_lock

from vpr.features.aligned_stack import AlignedStack
from vpr.locking import FileLock

_compile: Any = njit  # Its annotations do not know all its options.
_config: Any = config
_redirecting = threading.Lock()
_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^ *(?:from|import) [^\n(]*(?:\([^)]*\))?", re.MULTILINE)
_PATIENCE = 30.0  # Seconds, after which a process that holds up a kernel is taken to be stopped.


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
            compiled = _compile(
                function, nogil=True, cache=bool(folder), pipeline_class=AlignedStack, **_COMMON, **options
            )
        finally:
            _config.CACHE_DIR = hosts
    if folder and compiled is not function:
        compiled.compile = partial(_compile_in_turn, compiled.compile, folder / f"{function.__name__}.lock")
    return compiled


def is_kept(dispatcher: Any) -> bool:
    """Whether it is a kernel whose machine code other processes can load."""
    return getattr(dispatcher.compile, "func", None) is _compile_in_turn


def float_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they are vectorised. It must not compute with NaN."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})


inline = _compile(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)
