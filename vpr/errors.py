"""Failures that the user can mend."""

from importlib import import_module
from types import ModuleType


class VprError(Exception):
    """An expected failure. Its message is one line that names the cause and the remedy."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise VprError(
            f"{error.name} is not installed; run pip install '.[{extra}]' in the vpr checkout"
        ) from error
