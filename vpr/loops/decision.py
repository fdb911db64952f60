"""From the cues' evidence, through the filter, to a loop or the reason why there is none."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vpr.loops.cues import Evidence
from vpr.loops.filter import Filter, Posterior
from vpr.loops.query import Query, Shortlist
from vpr.loops.result import Candidate, GateReason
from vpr.matching.constraint import Measurement

_STRETCH = 4.0  # In progress.


class LoopOutcome(NamedTuple):
    verdict: GateReason
    candidates: tuple[Candidate, ...] = ()  # Those above the threshold, the loop first.
    best: Candidate | None = None


def log_odds(probability: float) -> float:
    return math.log(max(probability, 1e-12) / max(1 - probability, 1e-12))


def probability(odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(odds / 2)


class Weighing:
    """One keyframe's evidence so far, by cue. `odds` is each candidate's posterior, as log odds."""

    def __init__(
        self,
        query: Query,
        shortlist: Shortlist,
        picture: dict[str, Evidence],
        position: dict[str, Evidence],
        filters: Sequence[Filter],
    ) -> None:
        """The first filter is that of the query's camera."""
        self.query, self.shortlist, self._filters = query, shortlist, filters
        self._picture, self._position = picture, position
        self._priors = np.sum([evidence.ratios for evidence in position.values()], axis=0)
        self.measurements: dict[int, Measurement] = {}
        self._update()

    def add(self, cue: str, evidence: Evidence) -> None:
        self._picture[cue] = evidence
        self._update()

    def odds_with(self, ratios: Sequence[float] | np.ndarray) -> np.ndarray:
        """What the odds would be if a further cue gave every candidate these ratios."""
        return self._filtered(self._ratios + ratios).posterior + self._priors

    def _update(self) -> None:
        self._ratios = np.sum([evidence.ratios for evidence in self._picture.values()], axis=0)
        self._belief = self._filtered(self._ratios)
        self.odds = self._belief.posterior + self._priors

    def _filtered(self, ratios: np.ndarray) -> Posterior:
        own, *others = self._filters
        return own.update(self.shortlist.addresses, ratios, self.query.step, others)

    def commit(self) -> None:
        self._filters[0].commit(self.shortlist.candidates, self._belief, self._priors)

    def leading(self, odds: np.ndarray, threshold: float) -> int:
        """Of the candidates that pass beside the likeliest, the best aligned, which is the nearest."""
        addresses = self.shortlist.addresses
        beside = np.abs(addresses - addresses[odds.argmax()]) < _STRETCH
        return int(np.argmax(beside & (odds > log_odds(threshold))))

    def _has_pose(self, index: int) -> bool:
        constraint = self.measurements.get(index, Measurement()).constraint
        return bool(constraint and constraint.has_scale)

    def decide(self, threshold: float) -> LoopOutcome:
        if loops := [
            int(i) for i in np.argsort(-self.odds, kind="stable") if self.odds[i] > log_odds(threshold)
        ]:
            # The odds are those of a stretch of ground. A place on it with a metric pose is the surest.
            first = self.leading(self.odds, threshold)
            first = next((index for index in loops if self._has_pose(index)), first)
            loop = replace(self._candidate(first), score=probability(self.odds[loops[0]]))
            text = f"the score is {{:.2f}}, over {{:.2f}}, by {self._strongest_cue(loops[0], threshold)}"
            others = (self._candidate(index) for index in loops if index != first)
            return LoopOutcome(GateReason("loop", text, loop.score, threshold), (loop, *others), loop)

        best = int(self.odds.argmax())
        nearest = (
            self._candidate(best) if self._belief.likelihood[best] > 0 > -1 - self._priors[best] else None
        )
        if objection := self._objection(threshold):
            return LoopOutcome(objection, best=nearest)
        if nearest is None:
            return LoopOutcome(self._picture["appearance"].objection(best))
        return LoopOutcome(
            GateReason("threshold", "the score is {:.2f} of {:.2f}", nearest.score, threshold), best=nearest
        )

    def _without(self, cue: str) -> np.ndarray:
        if cue in self._position:
            return self.odds - self._position[cue].ratios
        return self.odds_with(-self._picture[cue].ratios)

    def _strongest_cue(self, index: int, threshold: float) -> str:
        """The one without which there would be no loop."""
        for cue, evidence in (self._picture | self._position).items():
            speaks = cue != "appearance" and evidence.ratios[index].max() > 0
            if speaks and self._without(cue)[index] <= log_odds(threshold):
                return f"appearance and {cue}"
        alone = self._belief.likelihood[index] + self._filters[0].dynamics.entry > log_odds(threshold)
        return "appearance" if alone else "appearance along a sequence"

    def _objection(self, threshold: float) -> GateReason | None:
        """That of the cue which speaks most against a match that appearance alone would have accepted."""
        cues = [
            e
            for cue, e in (self._picture | self._position).items()
            if cue != "appearance" and e.ratios.min() < 0
        ]
        if not cues:
            return None
        unopposed = self._filtered(self._picture["appearance"].ratios).posterior
        index = int(unopposed.argmax())
        strongest = min(cues, key=lambda evidence: evidence.ratios[index].min())
        opposes = strongest.ratios[index].min() < 0 and unopposed[index] > log_odds(threshold)
        return strongest.objection(index) if opposes else None

    def _candidate(self, index: int) -> Candidate:
        shortlist, constraint = self.shortlist, self.measurements.get(index, Measurement()).constraint
        cached, agreement = shortlist.places[index], shortlist.alignments[index].agreement
        score, similarity = probability(self.odds[index]), float(shortlist.similarities[index])
        return Candidate(cached.place, score, similarity, agreement, constraint, sensor=cached.notes.sensor)
