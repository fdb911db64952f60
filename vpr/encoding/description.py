"""All that the encoder makes of one image."""

from dataclasses import dataclass

import numpy as np

from vpr.features.landmarks import Landmarks


@dataclass(frozen=True, eq=False, slots=True)
class Description:
    vectors: np.ndarray  # float32 unit rows: the whole image, then its MultiVLAD tiles, if any.
    landmarks: Landmarks | None = None  # None from an encoder that has no local features.
    blank: bool = False  # Too little texture to recognise.

    @property
    def vector(self) -> np.ndarray:
        return self.vectors[0]
