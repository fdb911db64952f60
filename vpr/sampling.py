"""Choosing a few of many items."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def spread(items: Any, most: int) -> Any:
    """At most `most` of a list's or an array's items, evenly spaced."""
    chosen = evenly(len(items), most)
    return items[chosen] if isinstance(items, np.ndarray) else [items[index] for index in chosen]


def reservoir(items: Iterable[Item], size: int, random: np.random.Generator) -> list[Item]:
    """A uniform sample from a stream of unknown length."""
    sample: list[Item] = []
    for seen, item in enumerate(items):
        if seen < size:
            sample.append(item)
        elif (slot := random.integers(seen + 1)) < size:
            sample[slot] = item
    return sample


class Thinned(Generic[Item]):
    """An evenly spaced sample of a stream of unknown length: between `limit` / 2 and `limit` items."""

    def __init__(self, limit: int) -> None:
        self.items: list[Item] = []
        self._limit, self._stride, self._seen = limit, 1, 0

    def offer(self, make: Callable[[], Item]) -> None:
        """`make` is called only if the item is kept."""
        if self._seen % self._stride == 0:
            self.items.append(make())
            if len(self.items) > self._limit:
                self.items, self._stride = self.items[::2], 2 * self._stride
        self._seen += 1
