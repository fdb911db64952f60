"""Compiling kernels, and keeping their machine code for later runs."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_compile: Any = njit  # Its annotations do not know all its options.


class _Cache(FunctionCache):
    """numba watches only a kernel's own file, so it would keep the old code of what that file imports."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        folders = Path(__file__).parent, Path(self._py_func.__code__.co_filename).parent
        return *super()._index_key(sig, codegen), *map(_last_change, folders)


@cache
def _last_change(folder: Path) -> int:
    return max((path.stat().st_mtime_ns for path in folder.glob("*.py")), default=0)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on first use. It may use the kernels and constants of its own folder and of this one."""
    compiled = _compile(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # Neither the installation nor the home folder can be written.
        compiled._cache = _Cache(function)
    return compiled


def float_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they are vectorised. It must not compute with NaN."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})


inline = _compile(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)
