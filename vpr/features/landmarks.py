"""The compact local features that are kept with a place, to verify matches against it."""

from dataclasses import dataclass

import numpy as np

_HEADER = np.dtype("<u2")


@dataclass(frozen=True, eq=False, slots=True)
class Landmarks:
    """Descriptors on a regular grid over the image. A cell with nothing to see is all zero."""

    grid: np.ndarray  # int8, rows x columns x dimensions. Each descriptor has length 127.

    def to_bytes(self) -> bytes:
        return np.array(self.grid.shape, _HEADER).tobytes() + self.grid.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Landmarks":
        shape = np.frombuffer(data, _HEADER, 3)
        return cls(np.frombuffer(data, np.int8, offset=shape.nbytes).reshape(shape.tolist()))
