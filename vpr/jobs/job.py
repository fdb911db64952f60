"""What makes a function of this package fit to call from a long-lived program."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from pydantic import TypeAdapter, ValidationError

from vpr.config import Settings, checked_settings
from vpr.errors import VprError
from vpr.report.ledger import release_folders

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

DEFAULTS = Settings()
_running, _lock = 0, threading.Lock()


def job(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Paths may be given as text, and the results folders are free for others once no job is running."""
    signature = inspect.signature(function)

    @wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        global _running
        bound = signature.bind(*arguments, **options)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _checked(signature.parameters[name], value)
        with _lock:
            _running += 1
        try:
            return function(*bound.args, **bound.kwargs)
        finally:
            with _lock:
                _running -= 1
                if not _running:
                    release_folders()

    return run


def _checked(parameter: inspect.Parameter, value: object) -> object:
    if parameter.annotation is Settings:
        return checked_settings(value)
    if "pathlib" not in repr(parameter.annotation):
        return value
    try:
        return TypeAdapter(parameter.annotation).validate_python(value)
    except ValidationError as error:
        raise VprError(f"{parameter.name}: {error.errors()[0]['msg']}") from error
