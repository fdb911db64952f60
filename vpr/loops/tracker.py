"""The decision for one keyframe: which earlier place it shows, if any, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.description import Description
from vpr.frame import Frame
from vpr.loops.geotags import Support, support
from vpr.loops.memory import Memory, Notes, Remembered
from vpr.loops.recency import Recency
from vpr.loops.result import Candidate, Verdict
from vpr.loops.rivals import Judgement, Rivals
from vpr.loops.roll import RollSearch
from vpr.loops.search import Match, Search
from vpr.loops.sequence import Sequences, score
from vpr.matching.alignment import Matcher
from vpr.matching.constraint import Constraint

if TYPE_CHECKING:
    from vpr.loops.cascade import Cascade

_OWN_EVIDENCE = 0.1  # However strong its sequence, a loop must stand out in its own frame.
_CLEAR = 1.8  # An agreement this many times the background shows that the view is in the map ...
_BETTER = 1.3  # ... and a rotation is taken up only if it beats the present one by this factor.
_SURE = 2.5
_TRIAL_CANDIDATES = 2
_WORTH_MEASURING = 2.5  # Times chance: with depth, a match this good is tried for a metric pose ...
_MEASURED = 1.2  # ... which is this much evidence, rivals or not. It takes two in sequence to close a loop.


@dataclass(frozen=True, slots=True)
class Query:
    frame: Frame
    place: Place
    notes: Notes
    step: float  # The progress since the last keyframe.
    description: Description
    matcher: Matcher
    rolled: Callable[[float], Description]
    measure: Callable[[Place], Constraint | None]


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    candidates: tuple[Candidate, ...] = ()
    best: Candidate | None = None
    revisited: Remembered | None = None


@dataclass(frozen=True, slots=True)
class _Look:
    """The map as seen at one roll."""

    roll: float
    vector: np.ndarray
    matcher: Matcher
    matches: list[Match]
    searched: bool = True

    @property
    def agreement(self) -> float:
        return max((match.agreement for match in self.matches), default=0.0)


class Tracker:
    def __init__(
        self,
        database: PlaceDatabase,
        memory: Memory,
        settings: LoopSettings,
        cascade: "Cascade | None" = None,
    ) -> None:
        self._database, self._settings, self._cascade = database, settings, cascade
        self.search, self.recency = Search(database, memory, settings), Recency(settings)
        self._rivals, self._sequences = Rivals(database, settings), Sequences(database, settings)
        self._rolls = RollSearch(settings.max_roll)
        self._sure = False

    def save(self) -> None:
        self.search.save()
        self._rivals.save()

    def reset(self) -> None:
        self._sequences.clear()
        self._rolls = RollSearch(self._settings.max_roll)

    def decide(self, query: Query) -> Decision:
        self.search.adapt(query.description.vector)
        self.recency.advance(query.place, query.matcher, _CLEAR * self._rivals.background)
        look = self._best_look(query)
        if not look.matches:
            return Decision(self.recency.explain(query.place))

        supports = [support(query.place, query.notes, m.remembered, self._settings) for m in look.matches]
        behind = self.recency.trailing()
        trailing = self.search.verify(look.matcher, behind) if behind else None
        judgement = self._rivals.judge(look.matches, supports, trailing)
        carried = self._sequences.follow(look.matches, [s.gps_agrees for s in supports], query.step)
        measured = None
        if query.frame.depth is not None or query.frame.right is not None:
            measured = self._measure_one(query, look, judgement, (1 + carried) * [s.weight for s in supports])
        if self._cascade:
            self._cascade.review(
                query.frame.image, look.roll, look.matches, trailing, judgement, carried, _OWN_EVIDENCE
            )
        self._sequences.add(judgement.evidence, query.step)
        strongest = int(np.argmax([match.agreement for match in look.matches]))
        if look.searched:  # Otherwise it has seen no rivals to learn from.
            self._rivals.learn(float(judgement.rivals[strongest]), query.step)
        standing_out = np.flatnonzero(judgement.evidence > _OWN_EVIDENCE)
        self._sure = False
        if not len(standing_out):
            return Decision(self._explain_weak(look.matches[strongest], judgement, strongest))
        decision = self._choose(query, look, standing_out, judgement, supports, measured)
        self._sure = bool(decision.revisited) and self._is_sure(look)
        return decision

    def _is_sure(self, look: _Look) -> bool:
        """Whether a long sequence is being followed so clearly that the rest of the map can wait."""
        return self._sequences.is_saturated and look.agreement > _SURE * self._rivals.background

    def _best_look(self, query: Query) -> _Look:
        hidden, expected = set(self.recency.hidden()), self._sequences.expected(query.step)
        gps = query.place.gps if self._settings.use_gps else None

        def view(roll: float) -> tuple[float, np.ndarray, Matcher]:
            description = query.rolled(roll) if roll else query.description
            matcher = Matcher(description.landmarks) if roll else query.matcher
            return roll, self.search.centred(description.vector), matcher

        def look(roll: float, vector: np.ndarray, matcher: Matcher, thorough: bool = True) -> _Look:
            count, likely = (
                (self._settings.candidates, expected) if thorough else (_TRIAL_CANDIDATES, expected[:1])
            )
            return _Look(
                roll, vector, matcher, self.search.matches(vector, matcher, hidden, count, likely, gps)
            )

        roll, vector, matcher = view(self._rolls.roll)
        if self._sure and self.search.keyframes % self._settings.search_every:
            matches = self.search.matches(vector, matcher, hidden, 0, expected)
            if self._is_sure(followed := _Look(roll, vector, matcher, matches, searched=False)):
                return followed
        looks = [look(roll, vector, matcher)]
        clear = _CLEAR * self._rivals.background
        if self._rolls.roll and looks[0].agreement < 2 * clear:  # Upright costs no second encoding.
            looks.append(look(*view(0.0), thorough=False))
        if looks[0].matches:
            looks += [
                look(*view(roll), thorough=False) for roll in self._rolls.trials(looks[0].agreement, clear)
            ]
        best = max(looks, key=lambda other: other.agreement)
        if best.agreement > (max(clear, _BETTER * looks[0].agreement) if best.roll else looks[0].agreement):
            self._rolls.roll = best.roll
            return look(best.roll, best.vector, best.matcher)
        return looks[0]

    def _measure_one(
        self, query: Query, look: _Look, judgement: Judgement, prospects: np.ndarray
    ) -> int | None:
        """In one room, every earlier pass is a rival to every other. Geometry can see past that.

        Returns the index of the match that has a metric pose, if any.
        """
        agreements = np.array([match.agreement for match in look.matches])
        eligible = agreements > np.maximum(
            _WORTH_MEASURING * self._settings.chance_agreement, judgement.trailing
        )
        prospects = prospects * agreements * eligible
        if prospects.any():
            index = int(prospects.argmax())
            constraint = query.measure(look.matches[index].remembered.place)
            if constraint and constraint.has_scale:
                judgement.evidence[index] = max(judgement.evidence[index], _MEASURED)
                return index
        return None

    def _choose(
        self,
        query: Query,
        look: _Look,
        standing_out: np.ndarray,
        judgement: Judgement,
        supports: list[Support],
        measured: int | None,
    ) -> Decision:
        threshold, evidence = self._settings.threshold, self._sequences.evidence
        # One bad fix must not break a sequence that GPS has been agreeing with.
        weights = np.array(
            [
                1.0 if s.objection and s.objection.gate == "gps" and grace > 0 else s.weight
                for s, grace in zip(supports, self._sequences.grace, strict=True)
            ]
        )
        # Of several loops, one with a metric pose is the surest, and spares measuring a second.
        proven = measured is not None and score(evidence[measured] * weights[measured]) > threshold
        first, *others = sorted(
            standing_out,
            key=lambda i: (not (proven and i == measured), -evidence[i] * weights[i], -judgement.evidence[i]),
        )
        best_score = score(evidence[first] * weights[first])
        if best_score > threshold:
            scores = {i: score(evidence[i] * weights[i]) for i in (first, *others)}
            best, *rest = self._candidates(look, {i: s for i, s in scores.items() if s > threshold})
            best = replace(best, constraint=query.measure(best.place))
            verdict = Verdict("loop", "the score is {:.2f}, over {:.2f}", best.score, threshold)
            return Decision(verdict, (best, *rest), best, look.matches[first].remembered)
        nearest = self._candidates(look, {first: best_score})[0] if weights[first] else None
        unweighted = max(standing_out, key=lambda i: evidence[i])
        objection = supports[unweighted].objection
        if objection and (nearest is None or score(evidence[unweighted]) > threshold):
            return Decision(objection, best=nearest)
        verdict = Verdict("threshold", "the score is {:.2f} of {:.2f}", best_score, threshold)
        return Decision(verdict, best=nearest)

    def _candidates(self, look: _Look, scores: dict[int, float]) -> list[Candidate]:
        """`scores` is by the index of the match."""
        matches = [look.matches[index] for index in scores]
        places = [match.remembered.place for match in matches]
        similarities = self._database.similarities(look.vector, [place.key for place in places]).tolist()
        return [
            Candidate(place, float(value), similarity, match.agreement)
            for match, place, value, similarity in zip(
                matches, places, scores.values(), similarities, strict=True
            )
        ]

    def _explain_weak(self, match: Match, judgement: Judgement, index: int) -> Verdict:
        needed = float(judgement.bars[index] * np.exp(_OWN_EVIDENCE))
        if match.agreement > _CLEAR * self._settings.chance_agreement:
            text = "the agreement is {:.2f}, and with look-alike places about it needs {:.2f}"
            return Verdict("ambiguous", text, match.agreement, needed)
        return Verdict("agreement", "the best agreement is {:.2f} of {:.2f}", match.agreement, needed)
