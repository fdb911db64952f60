"""The bag of words: how many descriptors each word has."""

import numpy as np

from vpr.encoding.aggregations.base import Aggregation, Sums


class BagOfWords(Aggregation):
    family = "vlad"

    @property
    def shape(self) -> tuple[int, ...]:
        return 1, len(self.centres)

    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        return np.empty((len(self.centres), 0), np.float32)  # Every aggregation's words are counted anyway.

    def terms(self, sums: Sums) -> tuple[Sums, None]:
        return Sums(sums.counts[:, None], sums.counts, sums.entropies), None
