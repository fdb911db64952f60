"""Waiting for a usable first frame, so that a useless input costs no earlier results."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from vpr.errors import VprError

Item = TypeVar("Item")


def once_usable(
    items: Iterator[Item],
    is_usable: Callable[[Item], bool],
    refusal: Callable[[list[Item]], str],
    lighten: Callable[[Item], Item] = lambda item: item,
) -> Iterator[Item]:
    """All the items, once one has proved usable. Those before it are held as `lighten` leaves them."""
    unusable: list[Item] = []
    for item in items:
        if is_usable(item):
            return chain(unusable, [item], items)
        unusable.append(lighten(item))
    raise VprError(refusal(unusable))
