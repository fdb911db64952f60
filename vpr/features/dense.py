"""Where dense descriptors are taken: the working image, its scales and the body mask."""

from functools import lru_cache

import cv2
import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.features import rootsift
from vpr.features.image import resize, rotate, stretched, to_grey, working_size
from vpr.features.rootsift import Scale


class DenseGrid:
    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        self._settings, self._mask = settings, mask
        self._clear = lru_cache(maxsize=32)(self._find_clear)

    def working_image(self, image: np.ndarray) -> np.ndarray:
        grey = to_grey(image)
        return resize(grey, working_size(grey.shape, self._settings.side, self._settings.fit))

    def scales(
        self, grey: np.ndarray, roll: float = 0.0, hidden: np.ndarray | None = None
    ) -> list[tuple[Scale, np.ndarray]]:
        """For each bin size, smallest first: the pooled gradients, and which descriptors may be used.

        `hidden`, of any size, is laid over the descriptors, and leaves out those where it is true.
        """
        settings = self._settings
        turned = rotate(grey, roll) if roll else np.require(grey, requirements=["C", "W"])
        scales = []
        for size in sorted(settings.bin_sizes):
            margin = int(1.5 * (max(settings.bin_sizes) - size))  # Gives all sizes the same centres.
            scale = rootsift.pool(turned, size, settings.step, margin, settings.min_contrast)
            clear = self._clear(grey.shape, size, roll)[
                int(scale.first) :: scale.step, int(scale.first) :: scale.step
            ]
            clear = np.ascontiguousarray(clear[: scale.rows, : scale.columns])
            if hidden is not None and clear.size:
                clear = clear & ~stretched(hidden, clear.shape)
            scales.append((scale, clear))
        return scales

    def _find_clear(self, shape: tuple[int, int], size: int, roll: float) -> np.ndarray:
        """The pixels on which a descriptor can be centred without any of it touching the robot's body."""
        clear: np.ndarray = np.full(shape, 255, np.uint8)
        if self._mask is not None:
            reach = 3 * size + 2  # Two and a half bins, the smoothing and the gradient.
            clear = cv2.resize(self._mask, shape[::-1], interpolation=cv2.INTER_AREA)
            clear = cv2.erode(clear, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
        return (rotate(clear, roll, cv2.BORDER_CONSTANT) if roll else clear) == 255
