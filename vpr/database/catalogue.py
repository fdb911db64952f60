"""Which places exist, in what order, where on earth, and which would be missed least."""

import math
from collections.abc import Iterable

import numpy as np

from vpr.geometry import GpsFix, earth_centred

_NONE = -1
_END_COST = 1e300  # The ends of a recording, where its loop closes, go only when nothing else is left.
_ENTRY = np.dtype(
    [("key", "i8"), ("recording", "i4"), ("novelty", "f8"), ("latitude", "f8"), ("longitude", "f8")]
)


class Catalogue:
    """Columns in the order of the keys, with each recording as a linked list through them.

    A place's `novelty` is how much new ground its recording has covered up to it. Evicting a place costs
    the gap in novelty that this opens. A removed place keeps its slot, at infinite cost, until the columns
    are full.
    """

    def __init__(self, entries: Iterable[tuple]) -> None:
        """`entries` are (key, recording number, novelty, latitude, longitude), by key."""
        table = np.fromiter(entries, _ENTRY)
        points = earth_centred(table["latitude"], table["longitude"]).T
        self._lay_out(table["key"], table["recording"], table["novelty"], points)

    def _lay_out(self, *columns: np.ndarray) -> None:
        count = self._used = self._count = len(columns[0])
        spare = count // 4 + 256
        self._keys, self._recordings, self._novelty, self._points = (
            np.pad(column, [(0, 0)] * (column.ndim - 1) + [(0, spare)]) for column in columns
        )
        self._before, self._after = np.full((2, count + spare), _NONE, np.int32)
        order = np.argsort(self._recordings[:count], kind="stable")
        linked = np.diff(self._recordings[order]) == 0
        earlier, later = order[:-1][linked], order[1:][linked]
        self._before[later], self._after[earlier] = earlier, later
        is_end = (self._before == _NONE) | (self._after == _NONE)
        self._costs = np.where(is_end, _END_COST, self._novelty[self._after] - self._novelty[self._before])
        ends = np.flatnonzero(self._after[:count] == _NONE)
        self._last = dict(zip(self._recordings[ends].tolist(), ends.tolist(), strict=True))

    def __len__(self) -> int:
        return self._count

    def __contains__(self, key: int) -> bool:
        return self._slot(key) != _NONE

    def _slot(self, key: int) -> int:
        slot = int(self._keys[: self._used].searchsorted(key))
        return (
            slot if slot < self._used and self._keys[slot] == key and self._costs[slot] < math.inf else _NONE
        )

    def _living(self) -> np.ndarray:
        return np.flatnonzero(self._costs[: self._used] < math.inf)

    def keys(self) -> np.ndarray:
        return self._keys[self._living()]

    def recordings_of(self, keys: list[int]) -> tuple[list[int], list[int]]:
        """Those of the keys that exist, in order, and the numbers of their recordings."""
        slots = self._living()
        slots = slots[np.isin(self._keys[slots], keys)]
        return self._keys[slots].tolist(), self._recordings[slots].tolist()

    def keys_of(self, recording: int) -> np.ndarray:
        slots = self._living()
        return self._keys[slots[self._recordings[slots] == recording]]

    def append(self, key: int, recording: int, novelty: float, gps: GpsFix | None) -> None:
        if self._used == len(self._keys):
            living = self._living()
            columns = self._keys, self._recordings, self._novelty, self._points
            self._lay_out(*(column[..., living] for column in columns))
        slot, before = self._used, self._last.get(recording, _NONE)
        self._used, self._count = self._used + 1, self._count + 1
        self._keys[slot], self._recordings[slot], self._novelty[slot] = key, recording, novelty
        self._points[:, slot] = math.nan if gps is None else earth_centred(gps.latitude, gps.longitude)
        self._last[recording] = slot
        self._link(before, slot)

    def remove(self, key: int) -> None:
        slot = self._slot(key)
        before, after = int(self._before[slot]), int(self._after[slot])
        self._costs[slot] = self._points[0, slot] = math.inf
        self._count -= 1
        if after == _NONE:
            self._last[int(self._recordings[slot])] = before
        self._link(before, after)

    def _link(self, earlier: int, later: int) -> None:
        if earlier != _NONE:
            self._after[earlier] = later
        if later != _NONE:
            self._before[later] = earlier
        for slot in {earlier, later} - {_NONE}:
            before, after = self._before[slot], self._after[slot]
            is_end = _NONE in (before, after)
            self._costs[slot] = _END_COST if is_end else self._novelty[after] - self._novelty[before]

    def most_redundant(self) -> int:
        """The key whose loss opens the smallest gap; the oldest among equals."""
        return int(self._keys[self._costs[: self._used].argmin()])

    def novelty(self, key: int) -> float:
        return float(self._novelty[self._slot(key)])

    def last(self, recording: int) -> int | None:
        slot = self._last.get(recording, _NONE)
        return None if slot == _NONE else int(self._keys[slot])

    def around(self, key: int, before: int, after: int) -> list[int]:
        """Up to `before` and `after` keys on either side of `key` in its recording, and itself, in order."""
        slot = self._slot(key)
        if slot == _NONE:
            return []
        slots = [*reversed(_walk(self._before, slot, before)), slot, *_walk(self._after, slot, after)]
        return self._keys[slots].tolist()

    def near(self, gps: GpsFix, radius: float) -> np.ndarray:
        centre = earth_centred(gps.latitude, gps.longitude)
        # A slab along one axis first, which spares a large map most of the arithmetic.
        xs = self._points[0, : self._used]
        slots = np.flatnonzero((xs >= centre[0] - radius) & (xs <= centre[0] + radius))
        distances = np.linalg.norm(self._points[:, slots] - centre[:, None], axis=0)
        inside = (distances <= radius) & np.isfinite(distances)
        return self._keys[slots[inside][np.argsort(distances[inside], kind="stable")]]


def _walk(links: np.ndarray, slot: int, steps: int) -> list[int]:
    slots: list[int] = []
    while len(slots) < steps and (slot := links.item(slot)) != _NONE:
        slots.append(slot)
    return slots
