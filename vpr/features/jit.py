"""Compiling kernels, and keeping their machine code for later runs."""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit

_compile: Any = njit  # Its annotations do not know all its options.
_config: Any = config
_redirecting = threading.Lock()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _cache_folder(sources: Path) -> Path | None:
    """A folder for each state of the sources, as numba watches only a kernel's own file, not its imports.

    It is never in the package: pip would leave it there, where it hides a later editable install.
    """
    files = sorted({*sources.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    home = _config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    try:
        states = Path(home, "vpr", "kernels", _digest(bytes(sources))).expanduser().absolute()
        folder = states / _digest(b"".join(map(Path.read_bytes, files)))
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # It cannot be written, or there is no home.
        return None
    for outdated in set(states.iterdir()) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    return folder


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on first use. It may use the kernels and constants of its own folder and of this one."""
    source = Path(function.__code__.co_filename)
    with _redirecting:
        folder = _cache_folder(source.parent) if source.is_file() else None
        # numba reads the setting as it decorates, so the host program's own kernels are not affected.
        hosts, _config.CACHE_DIR = _config.CACHE_DIR, str(folder or "")
        try:
            return _compile(nogil=True, error_model="numpy", cache=bool(folder), **options)(function)
        finally:
            _config.CACHE_DIR = hosts


def float_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they are vectorised. It must not compute with NaN."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})


inline = _compile(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)
