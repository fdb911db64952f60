"""VLAD: for each word, the sum of its descriptors' residuals."""

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.aggregations.base import Aggregation, Arrays, Sums, nearest, sum_by_word
from vpr.encoding.normalise import unit


class Vlad(Aggregation):
    """`adapted_centres`, if present, replace the centres in residuals but not in the assignment."""

    family = "vlad"

    def __init__(self, settings: EncoderSettings, arrays: Arrays) -> None:
        super().__init__(settings, arrays)
        self._origins = arrays.get("adapted_centres", self.centres)

    @classmethod
    def fit(cls, points: np.ndarray, settings: EncoderSettings, seed: int) -> Arrays:
        arrays = super().fit(points, settings, seed)
        if settings.lcs:
            words = nearest(points, arrays["centres"])
            residuals = points - arrays["centres"][words]
            residuals = unit(residuals) if settings.unit_residuals else residuals
            of_words = (residuals[words == word] for word in range(settings.words))
            arrays["rotations"] = np.stack([np.linalg.eigh(own.T @ own)[1].T[::-1] for own in of_words])
        return arrays

    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        rows = unit(descriptors - self._origins[words]) if self.settings.unit_residuals else descriptors
        return sum_by_word(rows, words, len(self.centres))

    def terms(self, sums: Sums) -> tuple[Sums, np.ndarray | None]:
        origins = None if self.settings.unit_residuals else self._origins
        if not self.settings.lcs:
            return sums, origins
        sums = sums.plain()
        residuals = sums.values if origins is None else sums.values - sums.counts[..., None] * origins
        rotated = self.arrays["rotations"] @ residuals.transpose(1, 2, 0)
        return sums._replace(values=np.ascontiguousarray(rotated.transpose(2, 0, 1))), None
