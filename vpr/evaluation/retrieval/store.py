"""The descriptors of a set of images, kept on disk and read a block at a time."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO

import numpy as np

from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.features.landmarks import Landmarks

BLOCK_BYTES = 32 << 20
BLOCK_IMAGES = 2048
_CACHED_IMAGES = 512


class LandmarkFile:
    """Landmarks by image number, from any thread."""

    def __init__(self, file: IO[bytes], thinned: bool) -> None:
        """`thinned` keeps only what a place needs."""
        self._file, self._thinned, self._ends, self._lock = file, thinned, [0], threading.Lock()
        self._cached = lru_cache(_CACHED_IMAGES)(self._read)  # Neighbouring queries share most candidates.

    def append(self, landmarks: Landmarks | None) -> None:
        landmarks = landmarks.thinned() if landmarks and self._thinned else landmarks
        self._ends.append(self._ends[-1] + self._file.write(landmarks.to_bytes() if landmarks else b""))

    def __getitem__(self, image: int) -> Landmarks | None:
        return self._cached(image)

    def _read(self, image: int) -> Landmarks | None:
        with self._lock:
            self._file.seek(self._ends[image])
            data = self._file.read(self._ends[image + 1] - self._ends[image])
        return Landmarks.from_bytes(data) if data else None

    @property
    def size(self) -> int:
        return self._ends[-1]


@dataclass
class Descriptors:
    """`mapping` gives the array, images x rows x dimension. An unreadable or blank image is all zero."""

    mapping: Callable[[], np.ndarray]  # Mapped anew for each read, so that no page stays resident.
    order: np.ndarray | None = None  # Each image's position in the array, where that differs.
    landmarks: LandmarkFile | None = None
    unreadable: dict[int, str] = field(default_factory=dict)
    blank: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        images, self.rows, self.dimension = self.mapping().shape
        self._order = np.arange(images) if self.order is None else self.order

    def __len__(self) -> int:
        return len(self._order)

    def read(self, images: slice | np.ndarray, rows: int | None = None) -> np.ndarray:
        """A float32 copy of the first `rows` rows of these images."""
        return np.asarray(self.mapping()[self._order[images], :rows], np.float32)

    def blocks(self, rows: int | None = None, size: int = BLOCK_BYTES) -> list[slice]:
        step = min(BLOCK_IMAGES, max(1, size // (4 * (rows or self.rows) * self.dimension)))
        return [slice(start, min(start + step, len(self))) for start in range(0, len(self), step)]


def spool(
    outcomes: Iterable[Description | VprError], vectors: IO[bytes], local: LandmarkFile | None = None
) -> Descriptors:
    """Write descriptions as they come, from the file's present position."""
    start, shape, count = vectors.tell(), None, 0
    unreadable, blank = {}, []
    for count, outcome in enumerate(outcomes, 1):
        if isinstance(outcome, VprError):
            unreadable[count - 1] = str(outcome)
        else:
            shape = outcome.vectors.shape
            vectors.seek(start + (count - 1) * 4 * outcome.vectors.size)  # The gaps read as zeros.
            if outcome.blank:
                blank.append(count - 1)
            else:
                vectors.write(np.ascontiguousarray(outcome.vectors, np.float32).data)
        if local:
            local.append(None if isinstance(outcome, VprError) or outcome.blank else outcome.landmarks)
    if shape is None:
        reason = f"; the first: {unreadable[0]}" if count else ""
        raise VprError(f"none of {count} images can be read{reason}")
    whole = (count, *shape)
    vectors.truncate(start + 4 * count * shape[0] * shape[1])
    vectors.flush()
    return Descriptors(
        lambda: np.memmap(vectors, np.float32, "r", start, whole),
        landmarks=local if local and local.size else None,
        unreadable=unreadable,
        blank=blank,
    )
