"""What the commands show while they work."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, status)`. The bar is on stderr, only in a terminal, and is erased at the end."""
    if not sys.stderr.isatty():
        yield lambda done, status: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(label), total=total, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status)


def track(items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
    """Yield `items` under a progress bar."""
    with progress_bar(label, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, "")


def printable(text: object) -> str:
    """A name as one line that a terminal shows and does not obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
