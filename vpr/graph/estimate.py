"""One pose with its covariance."""

from typing import NamedTuple

import numpy as np

from vpr.geometry import adjoint, invert
from vpr.graph.odometry import step_covariance
from vpr.graph.twists import differences, exponentials


class Estimate(NamedTuple):
    pose: np.ndarray
    covariance: np.ndarray  # Translation, then rotation, perturbed on the right.

    @classmethod
    def of_step(cls, step: np.ndarray, motion: float, noise: np.ndarray) -> "Estimate":
        return cls(step, step_covariance(step, abs(motion), noise))

    def then(self, step: "Estimate") -> "Estimate":
        carry = adjoint(invert(step.pose))
        return Estimate(self.pose @ step.pose, carry @ self.covariance @ carry.T + step.covariance)

    def fused(self, other: "Estimate") -> tuple["Estimate", float]:
        """What both say together, and the chi squared of their difference."""
        difference, weight = (
            differences(self.pose, other.pose)[0],
            np.linalg.inv(self.covariance + other.covariance),
        )
        gain = self.covariance @ weight
        covariance = gain @ other.covariance
        fused = Estimate(self.pose @ exponentials(gain @ difference)[0], (covariance + covariance.T) / 2)
        return fused, float(difference @ weight @ difference)
