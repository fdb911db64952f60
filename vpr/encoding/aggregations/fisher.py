"""Fisher vectors: the gradient of a Gaussian mixture's log-likelihood by its means and deviations."""

import warnings

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.aggregations.base import Aggregation, Arrays, kmeans

_POINTS_PER_WORD = 500


class Fisher(Aggregation):
    """A word's block is the gradient by its mean, then by its deviation."""

    family = "fisher"

    @classmethod
    def fit(cls, points: np.ndarray, settings: EncoderSettings, seed: int) -> Arrays:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        points = points[:: max(1, len(points) // (_POINTS_PER_WORD * settings.words))].astype(np.float64)
        spread = points.var(axis=0) + 1e-12
        mixture = GaussianMixture(
            settings.words,
            covariance_type="diag",
            reg_covar=1e-3 * spread.mean(),
            max_iter=30,
            init_params="random_from_data",
            weights_init=np.full(settings.words, 1 / settings.words),
            means_init=kmeans(points, settings.words, seed),
            precisions_init=np.tile(2 / spread, (settings.words, 1)),
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture.fit(points)
        fitted = {"centres": mixture.means_, "variances": mixture.covariances_, "priors": mixture.weights_}
        return {name: array.astype(np.float32) for name, array in fitted.items()}

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.centres), 2 * self.centres.shape[1]

    def _log_likelihoods(self, descriptors: np.ndarray) -> np.ndarray:
        means, variances = self.centres, self.arrays["variances"]
        constant = np.log(self.arrays["priors"]) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        return descriptors @ (means / variances).T - descriptors**2 @ (0.5 / variances).T + constant

    def assign(self, descriptors: np.ndarray) -> np.ndarray:
        return self._log_likelihoods(descriptors).argmax(axis=1)

    def pool(self, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
        logs = self._log_likelihoods(descriptors)
        logs -= logs.max(axis=1, keepdims=True)
        # Left in, a vanishing share would become a whole block under intra-normalisation.
        shares = np.exp(np.maximum(logs, -30)) * (logs > np.log(1e-6))
        shares /= shares.sum(axis=1, keepdims=True)
        means, variances = self.centres.astype(np.float64), self.arrays["variances"]
        mass, first, second = shares.sum(axis=0)[:, None], shares.T @ descriptors, shares.T @ descriptors**2
        by_mean = (first - mass * means) / np.sqrt(variances)
        by_deviation = ((second - 2 * means * first + mass * means**2) / variances - mass) / np.sqrt(2)
        return (np.hstack([by_mean, by_deviation]) / np.sqrt(self.arrays["priors"])[:, None]).astype(
            np.float32
        )
