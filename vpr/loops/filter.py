"""A Bayes filter over the candidates and "a new place". Nothing else remembers evidence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vpr.encoding.loop_weights import Dynamics
from vpr.features.jit import kernel
from vpr.loops.cues import LOOK_ALIKE, UNRELATED
from vpr.loops.keyframes import LONGEST_STEP
from vpr.loops.place_cache import CachedPlace


class Posterior(NamedTuple):
    """Log odds against a new place, for each candidate."""

    likelihood: np.ndarray  # From this keyframe's picture alone.
    posterior: np.ndarray
    carried: np.ndarray  # What the next keyframe starts from.


class Filter:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self.clear()

    def clear(self) -> None:
        self._addresses = self._odds = np.empty(0)
        self.leader: CachedPlace | None = None  # The hypothesis worth following, if any.
        self._leader_odds = 0.0

    def update(
        self, addresses: np.ndarray, ratios: np.ndarray, step: float, others: Sequence["Filter"] = ()
    ) -> Posterior:
        """Changes nothing. `ratios` has a column for each way to be wrong. `others` are other cameras'."""
        earlier, odds = self._addresses, self._odds
        lent = np.zeros(len(addresses))
        for other in others:
            lent += other._support(addresses, step)
        return Posterior(*update(self.dynamics, earlier, odds, addresses, ratios, lent, step))

    def _support(self, addresses: np.ndarray, step: float) -> np.ndarray:
        """A camera that sees nothing known says nothing against what another sees."""
        if self.leader is None:
            return np.zeros(len(addresses))
        near = np.abs(addresses - self.leader.address) < 2 * (self.dynamics.spread + step)
        return near * max(self._leader_odds, 0.0)

    def commit(self, candidates: Sequence[CachedPlace], belief: Posterior, priors: np.ndarray) -> None:
        """Geotags err alike from frame to frame, so `priors` choose what to follow, but do not add up."""
        self._addresses = np.array([candidate.address for candidate in candidates])
        self._odds = belief.carried
        best = int(np.argmax(belief.posterior + priors))
        self._leader_odds = float(min(belief.likelihood[best], belief.posterior[best] + priors[best]))
        worthwhile = belief.posterior[best] + priors[best] > self.dynamics.entry
        self.leader = candidates[best] if worthwhile else None


@kernel
def _soft_min(first: float, second: float) -> float:
    """Of two log ratios, that against either alternative."""
    return min(first, second) - math.log1p(math.exp(-abs(first - second)))


@kernel
def update(
    dynamics: Dynamics,
    earlier: np.ndarray,
    earlier_odds: np.ndarray,
    addresses: np.ndarray,
    ratios: np.ndarray,
    lent: np.ndarray,
    step: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(addresses)
    likelihood, posterior, carried = np.empty(count), np.empty(count), np.empty(count)
    strongest = -1e9
    for odds in earlier_odds:
        strongest = max(strongest, odds)
    # However sure a hypothesis was, the robot may have turned off into new ground.
    loss = strongest - _soft_min(strongest, dynamics.most_carried)
    loss += dynamics.decay * step + dynamics.break_cost * (step / LONGEST_STEP) ** 4
    # A view that has hardly changed repeats the last one's evidence, whatever the frame rate.
    novelty = 1 - math.exp(-step / dynamics.renewal)
    for i in range(count):
        inherited = -1e9
        for j in range(len(earlier)):  # Forwards or backwards along the map.
            moved = abs(addresses[i] - earlier[j])
            cost = ((moved - step) / dynamics.spread) ** 2 / 2 + dynamics.staying * max(step - 2 * moved, 0)
            inherited = max(inherited, earlier_odds[j] - cost)
        prior = max(dynamics.entry, inherited - loss)
        bounded = _soft_min(ratios[i, UNRELATED], dynamics.most_evidence)
        likelihood[i] = _soft_min(bounded, ratios[i, LOOK_ALIKE])
        posterior[i] = likelihood[i] + _soft_min(prior + lent[i], dynamics.most_prior)
        carried[i] = prior + novelty * _soft_min(bounded, ratios[i, LOOK_ALIKE] - dynamics.persistence)
    return likelihood, posterior, carried
