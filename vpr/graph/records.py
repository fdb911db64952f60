"""What the graph knows of each keyframe and each loop, as rows of numbers."""

from enum import IntEnum

import numpy as np

from vpr.geometry import GpsFix

NO_ODOMETRY = -1  # The track of a place that has only a given pose.
FREE, GIVEN = 0, -1  # Groups. A given pose is fixed within its recording. A host's group is above zero.


class Status(IntEnum):
    PENDING = 0
    ACCEPTED = 1
    HELD_BACK = -1


def _fields(**shapes: tuple[int, ...]) -> np.dtype:
    return np.dtype([(name, "<f8", shape) for name, shape in shapes.items()])


# A map stores all but the first two fields of both, which a copy into another map changes.
NODE = _fields(
    key=(),
    recording=(),
    track=(),  # Within the recording. The poses of one track share an odometry frame.
    motion=(),  # Metres plus radians of odometry, summed along the track.
    view_broke=(),  # 1 if the camera could not follow the step to here.
    group=(),  # The poses of a group cannot move against each other.
    stamp=(),
    fix=(5,),  # The fields of a `GpsFix`.
    odometry=(4, 4),
    pose=(4, 4),  # As last settled, like the noise; NaN before that.
    noise=(6,),  # The odometry's variance for each unit of motion, along and about the body's axes.
)
LINK = _fields(
    key=(),
    other=(),
    status=(),  # As last settled, like the inflation.
    inflation=(),  # By how much the variances of loops have proved too small.
    count=(),  # Of the loops that it stands for, once their places are evicted.
    pose=(4, 4),  # The body of `key` in the body of `other`.
    covariance=(6, 6),
)
_ADDRESS_BYTES = 16


def as_records(numbers: np.ndarray, kind: np.dtype) -> np.ndarray:
    return numbers.view(kind)[:, 0]


def as_numbers(records: np.ndarray) -> np.ndarray:
    """numpy holds the GIL while it copies records, but not while it copies plain numbers."""
    return records.view("<f8").reshape(len(records), records.itemsize // 8)


def take(records: np.ndarray, which: np.ndarray) -> np.ndarray:
    return as_records(as_numbers(records)[which], records.dtype)


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key is among the rising `keys`, or -1."""
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, np.nan)[at] == wanted, at, -1)


def fix_numbers(fix: GpsFix | None) -> tuple[float, ...] | float:
    if fix is None:
        return np.nan
    return fix.latitude, fix.longitude, fix.altitude, fix.sigma, fix.vertical_sigma


def from_stored(kind: np.dtype, addresses: list[tuple[int, int]], data: list[bytes]) -> np.ndarray:
    stored = np.frombuffer(b"".join(data), "<f8").reshape(len(data), (kind.itemsize - _ADDRESS_BYTES) // 8)
    return as_records(np.column_stack([np.reshape(addresses, (-1, 2)), stored]), kind)


def to_stored(record: np.void) -> bytes:
    return record.tobytes()[_ADDRESS_BYTES:]


class Rows:
    """Records that come one at a time and go in any order. Another thread may read a `snapshot` meanwhile."""

    def __init__(self, records: np.ndarray) -> None:
        self._lay_out(records, np.arange(len(records)))
        self._next_serial = len(records)

    def _lay_out(self, records: np.ndarray, serials: np.ndarray) -> None:
        self._used = self._count = count = len(records)
        room = count + count // 2 + 256
        self._records = as_records(np.empty((room, records.itemsize // 8)), records.dtype)
        as_numbers(self._records)[:count] = as_numbers(records)
        self._serials, self._alive = np.resize(serials, room), np.arange(room) < count
        self._keys = np.resize(records["key"], room)  # A search would copy the strided field.

    def __len__(self) -> int:
        return self._count

    @property
    def records(self) -> np.ndarray:
        """Those that are gone too."""
        return self._records[: self._used]

    @property
    def alive(self) -> np.ndarray:
        return self._alive[: self._used]

    def snapshot(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The records, a rising number for each that is never reused, and whether it is alive."""
        return self.records, self._serials[: self._used], self.alive.copy()

    def living(self) -> np.ndarray:
        return take(self.records, self.alive)

    def slot(self, key: float) -> int | None:
        """For records that came in the order of their keys."""
        return self._search(self._keys, float(key))

    def slot_of_serial(self, serial: int) -> int | None:
        return self._search(self._serials, serial)

    def _search(self, column: np.ndarray, value: float) -> int | None:
        slot = int(column[: self._used].searchsorted(value))
        return slot if slot < self._used and column[slot] == value and self._alive[slot] else None

    def append(self, fields: tuple) -> int:
        """Return its serial number."""
        if self._used == len(self._records):
            self._lay_out(self.living(), self._serials[: self._used][self.alive])
        slot, self._used, self._count = self._used, self._used + 1, self._count + 1
        self._records[slot], self._keys[slot] = fields, fields[0]
        self._serials[slot], self._alive[slot] = self._next_serial, True
        self._next_serial += 1
        return self._next_serial - 1

    def remove(self, slot: int) -> None:
        self._alive[slot] = False
        self._count -= 1
