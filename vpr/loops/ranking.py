"""Ranking places for a single image: by the search, then by how well they line up, turned or zoomed."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from vpr.encoding.description import Description
from vpr.encoding.encoder import Encoder
from vpr.features.landmarks import Landmarks
from vpr.loops.views import BETTER, PROMISING, UPRIGHT, View, describe_view, reachable
from vpr.matching.alignment import Matcher, combine

_BATCH = 12
_CLEAR = 2.5
_PRICE_OF_ZOOM = 1.8  # Along a route, a zoomed view also matches the places ahead or behind.


class Match(NamedTuple):
    key: int
    score: float
    similarity: float
    agreement: float


class Ranker(NamedTuple):
    search: Callable[[np.ndarray, int], tuple[list[int], np.ndarray]]  # So many keys, and their similarities.
    landmarks: Callable[[int], Landmarks | None]
    least: int  # Places to align, however clear the best is.
    most: int

    def rank(self, description: Description, view: View = UPRIGHT) -> list[Match]:
        """In the search's order. A view other than the upright one has a price, or chance would favour it."""
        matcher, matches = Matcher(description.landmarks), list[Match]()
        keys, similarities = self.search(description.vector, self.most)
        gain = (
            1 if view == UPRIGHT else 1 / (reachable(view) * (BETTER if view.zoom == 1 else _PRICE_OF_ZOOM))
        )
        for key, similarity in zip(keys, similarities.tolist(), strict=True):
            if len(matches) >= self.least and len(matches) % _BATCH == 0 and stands_out(matches):
                break
            agreement = matcher.align_both(self.landmarks(key)).joint
            matches.append(Match(key, combine(gain * agreement, similarity), similarity, agreement))
        return matches

    def in_views(
        self, encoder: Encoder, working: np.ndarray, upright: Description, views: Sequence[View], tried: int
    ) -> Iterable[list[Match]]:
        """The ranking in each view in which one of the first `tried` places lines up at all."""
        for view in views:
            trial = describe_view(encoder, working, upright, view, on_trial=True)
            matcher, keys = Matcher(trial.landmarks), self.search(trial.vector, tried)[0]
            agreements = (matcher.align(self.landmarks(key)).agreement for key in keys)
            if any(agreement > PROMISING * reachable(view) for agreement in agreements):
                described = describe_view(encoder, working, upright, view) if encoder.runs_network else trial
                yield self.rank(described, view)


def stands_out(matches: Sequence[Match]) -> bool:
    """Whether the best agrees so much better than the later ones that no other will catch up."""
    agreements = [match.agreement for match in matches] or [0.0]
    return max(agreements) > max(PROMISING, _CLEAR * median(agreements[len(agreements) // 2 :]))


def best_first(matches: Iterable[Match]) -> list[Match]:
    """Each place once, in its best view."""
    best: dict[int, Match] = {}
    for match in sorted(matches, key=lambda match: (-match.score, -match.similarity)):
        best.setdefault(match.key, match)
    return list(best.values())
