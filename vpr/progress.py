"""How long work reports its progress."""

from collections.abc import Callable, Iterable
from typing import Any

# Takes the items, a label and their number if that is known; yields the items.
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]


def silently(items: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    return items
