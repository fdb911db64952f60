"""NetVLAD: each descriptor is shared among the words by a softmax, whose weights can be learned."""

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.aggregations.base import Aggregation, Arrays

_ODDS = 100  # At the start, of a typical descriptor's nearest word against its second.
_SAMPLE = 10_000


class NetVlad(Aggregation):
    family = "netvlad"

    @classmethod
    def fit(cls, points: np.ndarray, settings: EncoderSettings, seed: int) -> Arrays:
        """The softmax of minus the squared distances to k-means centres, which is close to VLAD."""
        centres = super().fit(points, settings, seed)["centres"]
        biases = -(centres**2).sum(axis=1) / 2
        nearness = np.sort(points[:: 1 + len(points) // _SAMPLE] @ centres.T + biases)[:, -2:]
        sharpness = np.float32(np.log(_ODDS) / max(np.mean(nearness[:, -1] - nearness[:, 0]), 1e-6))
        return {"centres": centres, "weights": sharpness * centres, "biases": sharpness * biases}

    def assign(self, descriptors: np.ndarray) -> np.ndarray:
        return np.asarray(self._logits(descriptors).argmax(axis=1))

    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        logits = self._logits(descriptors)
        # The floor keeps the shares clear of denormal numbers, which are slow.
        shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
        shares /= shares.sum(axis=1, keepdims=True)
        return np.asarray(shares.T @ descriptors - shares.sum(axis=0)[:, None] * self.centres)

    def _logits(self, descriptors: np.ndarray) -> np.ndarray:
        return np.asarray(descriptors @ self.arrays["weights"].T + self.arrays["biases"])
