"""Whether a panoramic camera has left a place, however it has turned."""

import math
from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from vpr.features.image import to_grey
from vpr.frame import Frame
from vpr.loops.recency import Recency

_STRIP = (128, 16)
_COARSE = 5  # Waves around the horizon. Longer ones show only the shape of the street.
_SAME_SPOT = 0.25  # The correlation of two strips, at their best heading.
_MOST_STRIPS = 128  # Ground that looks the same for longer must not hide the map.


class Surroundings:
    """Which of its places a panoramic camera has not left. Turning away hides nothing from it."""

    def __init__(self) -> None:
        self._spectra: deque[np.ndarray] = deque(maxlen=_MOST_STRIPS)
        self._progress: deque[float] = deque(maxlen=_MOST_STRIPS)

    def hold(self, frame: Frame, progress: float, views: Iterable[Recency]) -> None:
        """Keep them in the sight of its views. `progress` is the body's, before this frame."""
        assert frame.camera
        horizon, half = frame.camera.matrix[1, 2], frame.camera.matrix[1, 1] * math.radians(22)
        band = frame.image[max(0, round(horizon - half)) : max(1, round(horizon + half))]
        step = max(1, band.shape[1] // (4 * _STRIP[0]))
        strip = to_grey(cv2.resize(band[::step, ::step], _STRIP, interpolation=cv2.INTER_AREA)).astype(
            np.float32
        )
        spectrum = np.fft.rfft(strip)
        spectrum[:, :_COARSE] = 0
        spectrum /= max(float(np.linalg.norm(np.fft.irfft(spectrum))), 1.0)
        while self._spectra and np.fft.irfft((spectrum.conj() * self._spectra[0]).sum(0)).max() < _SAME_SPOT:
            self._spectra.popleft()
            self._progress.popleft()
        if not self._progress or progress > self._progress[-1]:
            self._spectra.append(spectrum)
            self._progress.append(progress)
        for recency in views:
            recency.in_sight_since = self._progress[0]
