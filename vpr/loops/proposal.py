"""Gathering candidates: from the search, from where the filter expects to be, and from near a prior."""

import math
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.vectors import best_products, mutual_products, pack
from vpr.encoding.description import Description
from vpr.encoding.normalise import unit
from vpr.features.landmarks import Landmarks
from vpr.loops.cues.map_pose import without_twins
from vpr.loops.place_cache import CachedPlace, PlaceCache
from vpr.loops.query import Query, Shortlist
from vpr.loops.recency import RecentKeyframe

SIMILAR = 0.1  # Places with a higher cosine may show the same ground.
_SEARCHED, _ALIGNED, CANDIDATES = 32, 12, 5
_PER_GROUP = 3  # Laps and dense frames must leave room for other ground.
_NEARBY, _TRIED = 2, 2
_TRIED_UNTURNED = 12  # A view is tried without the network, so its vector is still the upright one.
_MEAN_OF, _PRIOR_FRAMES = 100, 10  # The mean of a few frames is mostly those frames, so it starts from zero.
_USUAL_DIMENSION = 16_384


class Proposer:
    """One for each camera. Only queries are centred, so places stay comparable however the light changes."""

    def __init__(
        self, database: PlaceDatabase, cache: PlaceCache, saved_mean: bytes | None, seen: int
    ) -> None:
        self._database, self._cache, self.seen = database, cache, seen
        share = np.float32(len(database) / (len(database) + _PRIOR_FRAMES))
        self.mean = np.frombuffer(saved_mean, "<f4").copy() if saved_mean else share * database.mean()
        # Short vectors are more alike by chance. Raised to this power, their cosines compare with long ones'.
        self._gauge = max(1.0, math.log(_USUAL_DIMENSION) / math.log(max(database.encoder.dimension, 2)))

        # A network's vectors find places, but indoors only dense ones show which of them share a view.
        self._has_dense = database.encoder.has_learned_landmarks
        self._dense_mean = np.zeros(_USUAL_DIMENSION, np.float32)
        if self._has_dense and (sample := [*islice(database, 0, None, 1 + len(database) // _MEAN_OF)]):
            self._dense_mean = share * np.mean(
                [_dense(cache.recall(place).landmarks) for place in sample], axis=0
            )

    def adapt(self, description: Description) -> None:
        self.seen += 1
        count = np.float32(min(self.seen + _PRIOR_FRAMES, _MEAN_OF + 1))
        self.mean += (description.vector - self.mean) / count
        if self._has_dense:
            self._dense_mean += (_dense(description.landmarks) - self._dense_mean) / count

    def compared(self, query: Query) -> np.ndarray:
        """The vector by which places are grouped, and which the appearance cue reads."""
        return _dense(query.matcher.landmarks) if self._has_dense else query.vector

    def packed(self, places: list[Place]) -> np.ndarray:
        if self._has_dense:
            return pack(np.array([_dense(self._cache.recall(place).landmarks) for place in places]))
        return self._database.packed_vectors(place.key for place in places)

    def centred(self, vector: np.ndarray) -> np.ndarray:
        return unit(vector - self.mean) if self._database.encoder.is_dot_product else vector

    def expected(self, leader: CachedPlace | None, step: float) -> list[Place]:
        """The places that a hypothesis may have reached, in either direction, and itself."""
        if leader is None:
            return []
        around = self._database.neighbours(leader.place.key, 8, 8)
        wanted = (leader.place.progress + sign * step for sign in (1, -1, 0))
        nearest = []
        for progress in wanted:
            around.sort(key=lambda place: abs(place.progress - progress))
            alike = (p for p in around if self._cache.recall(p).notes.sensor == leader.notes.sensor)
            if place := next(alike, None):
                around.remove(place)
                nearest.append(place)
        return nearest

    def nearby(self, query: Query, hidden: Collection[int], keys: Collection[int]) -> list[Place]:
        """The most similar among the places near a prior."""
        return self._search(query, _NEARBY, hidden, keys) if len(keys) else []

    def glance(self, query: Query, hidden: Collection[int], expected: list[Place]) -> float:
        """The best agreement among very few places, which tells whether a view deserves `propose`."""
        tried = _TRIED_UNTURNED if self._database.encoder.runs_network else _TRIED
        places = [*expected[:1], *self._search(query, tried, hidden)]
        recalled = (self._cache.recall(place) for place in places if place.key not in hidden)
        return max((query.matcher.align(place.landmarks).agreement for place in recalled), default=0.0)

    def propose(
        self, query: Query, hidden: Collection[int], favoured: Iterable[Place], trail: list[RecentKeyframe]
    ) -> Shortlist | None:
        pool = {place.key: place for place in favoured if place.key not in hidden}
        forced = len(pool) + 1  # With the search's best.
        found = self._search(query, _SEARCHED, hidden)
        if query.prior:
            found = without_twins(query.prior, query.place.recording, found)
        places = [*(pool | {place.key: place for place in found if place.key not in pool}).values()]
        if not places:
            return None
        # The trail shares whatever has come along lately, and makes up the numbers in a young map.
        trail = trail[: max(_ALIGNED - len(places) // _PER_GROUP, 1)]
        packed = np.vstack([self.packed(places), *(passed.packed for passed in trail)])
        similarities, mutual = self._cosines(self.compared(query), packed)
        chosen = _spread(mutual[: len(places)], forced)
        recalled = {index: self._cache.recall(places[index]) for index in chosen}
        aligned = {index: query.matcher.align_both(place.landmarks) for index, place in recalled.items()}
        chosen.sort(key=lambda index: (-aligned[index].joint, index))
        # A sequence rides out a weak frame only if its place stays a candidate.
        if (followed := next((index for index in chosen if index < forced - 1), None)) in chosen[CANDIDATES:]:
            chosen.insert(CANDIDATES - 1, chosen.pop(chosen.index(followed)))
        count = min(len(chosen), CANDIDATES)
        for index, (passed, _) in enumerate(trail, len(places)):
            chosen.append(index)
            recalled[index], aligned[index] = passed, query.matcher.align_both(passed.landmarks)
        columns = [recalled[index] for index in chosen], [aligned[index] for index in chosen]
        return Shortlist(*columns, similarities[chosen], mutual[np.ix_(chosen, chosen)], count)

    def _search(
        self, query: Query, count: int, hidden: Collection[int], among: Collection[int] | None = None
    ) -> list[Place]:
        keys, _ = self._database.search(self.centred(query.vector), count, hidden=hidden, among=among)
        return [place for place in map(self._database.get, keys) if place is not None]

    def _cosines(self, vector: np.ndarray, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, gauge = (self._dense_mean, 1.0) if self._has_dense else (self.mean, self._gauge)
        centred = unit(vector - mean)
        to_mean, to_query = (
            best_products(v, packed[:, None], np.arange(len(packed))) for v in (mean, centred)
        )
        mutual = mutual_products(packed) - to_mean - to_mean[:, None] + mean @ mean
        lengths = np.sqrt(np.maximum(mutual.diagonal(), 1e-6))
        cosines = (to_query - centred @ mean) / lengths, mutual / lengths / lengths[:, None]
        similarities, mutual = (np.maximum(cosine, 0) ** gauge for cosine in cosines)
        return similarities, mutual


def _dense(landmarks: Landmarks | None) -> np.ndarray:
    if landmarks is None or landmarks.vector is None:  # The place has just been evicted.
        return np.zeros(_USUAL_DIMENSION, np.float32)
    return landmarks.vector.astype(np.float32)


def _spread(mutual: np.ndarray, forced: int) -> list[int]:
    """The first `forced`, then the next best that are not already crowded by similar ones."""
    similar, crowds = mutual > SIMILAR, np.zeros(mutual.shape[1], int)
    chosen: list[int] = []
    for index in range(len(mutual)):
        if index < forced or (crowds[index] < _PER_GROUP and len(chosen) < _ALIGNED):
            chosen.append(index)
            crowds += similar[index]
    return chosen
