"""Finding what travels with the camera: its own body, borders, overlays, dirt, a vehicle ahead."""

import math

import numpy as np

from vpr.features.jit import float_kernel
from vpr.features.landmarks import LENGTH, Landmarks

_HORIZON = 40.0  # In progress, so that standing still teaches nothing.
_PRIOR = 4.0  # The mean starts from zero, with this much progress behind it.
_FIXED = 0.45  # A cell whose mean landmark has this squared length has hardly changed ...
_STILL_THERE = 0.5  # ... and is hidden while the present one has this cosine with it.
_LEAST, _MOST = 0.02, 0.7  # Shares of the textured cells. With more, it is the scene that stands still.


class EgoMask:
    """`share` is the part of the picture that has been left out, on average over the keyframes."""

    def __init__(self, saved: bytes | None = None) -> None:
        state = np.frombuffer(saved or bytes(4), "<f4")
        self._weight, self._sums = float(state[0]), state[1:].copy()
        self._keyframes, self.share = 0, 0.0

    def to_bytes(self) -> bytes:
        return np.concatenate([[self._weight], self._sums], dtype="<f4").tobytes()

    def find(self, landmarks: Landmarks) -> np.ndarray | None:
        """Which cells to leave out, if any."""
        if landmarks.grid.size != self._sums.size or not self._sums.size:
            return None
        hidden = np.zeros(landmarks.grid.shape[:2], np.bool_)
        share = _find(landmarks.descriptors, self._sums, (self._weight + _PRIOR) * LENGTH, hidden)
        return hidden if _LEAST < share < _MOST else None

    def learn(self, landmarks: Landmarks, hidden: np.ndarray | None, step: float) -> None:
        """`landmarks` are a keyframe's, with nothing left out."""
        if landmarks.grid.size != self._sums.size:
            self._weight, self._sums = 0.0, np.zeros(landmarks.grid.size, np.float32)
        kept = math.exp(-step / _HORIZON)
        self._sums *= np.float32(kept)
        self._sums += np.float32(step) * landmarks.grid.ravel()
        self._weight = kept * self._weight + step
        self._keyframes += 1
        self.share += ((0.0 if hidden is None else float(hidden.mean())) - self.share) / self._keyframes


@float_kernel
def _find(landmarks: np.ndarray, sums: np.ndarray, scale: float, hidden: np.ndarray) -> float:
    """Neighbouring cells overlap, so they are hidden too. Returns the share that is fixed."""
    (rows, columns), dimensions = hidden.shape, landmarks.shape[1]
    fixed = textured = 0
    for cell in range(len(landmarks)):
        mean = sums[cell * dimensions : (cell + 1) * dimensions]
        squares = product = energy = np.float32(0)
        for k in range(dimensions):
            value = np.float32(landmarks[cell, k])
            squares, product, energy = squares + mean[k] ** 2, product + mean[k] * value, energy + value**2
        textured += int(energy > 0)
        if squares > _FIXED * scale**2 and product > _STILL_THERE * LENGTH * math.sqrt(squares):
            fixed += 1
            row, column = cell // columns, cell % columns
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    hidden[y, x] = True
    return fixed / max(textured, 1)
