"""Ending a command at a point of its own choosing."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Interruption:
    """While active, the first Ctrl-C or SIGTERM is only noted, so that the run can end between two frames."""

    def __init__(self) -> None:
        self.signal = 0

    @contextmanager
    def deferred(self) -> Iterator[None]:
        previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def restore() -> None:
            for number, handler in previous.items():
                signal.signal(number, handler)

        def note(number: int, _: object) -> None:
            self.signal = number
            restore()

        for number in previous:
            signal.signal(number, note)
        try:
            yield
        finally:
            restore()
