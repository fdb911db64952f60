"""Finding the few places worth verifying, and verifying them."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.normalise import unit
from vpr.geometry import GpsFix
from vpr.loops.geotags import gps_sigma
from vpr.loops.memory import Memory, Remembered
from vpr.matching.alignment import Matcher

NEIGHBOURHOOD = 5.0  # In progress. Places further apart than this are distinct.
_PER_NEIGHBOURHOOD = 2
_SHORTLIST = 4  # Times the candidates, to leave a choice of neighbourhoods.
_NEARBY = 2
_PRIOR_FRAMES = 10  # The mean of a few frames is mostly those frames, so it starts from zero.


@dataclass(frozen=True, eq=False, slots=True)
class Match:
    remembered: Remembered
    agreement: float


class Search:
    def __init__(self, database: PlaceDatabase, memory: Memory, settings: LoopSettings) -> None:
        self._database, self._memory, self._settings = database, memory, settings
        # Only queries are centred, so places stay comparable however the light has changed since.
        self._adapts = settings.adaptation > 0 and database.encoder.is_dot_product
        saved = database.load_state("mean")
        # Saved with the map, so that a resumed run searches on the same keyframes as an unbroken one.
        self.keyframes = json.loads(database.load_state("mean count") or "0")
        self._mean = np.frombuffer(saved, "<f4").copy() if saved else self._map_mean()

    def _map_mean(self) -> np.ndarray:
        count = len(self._database)
        return self._database.mean() * np.float32(count / (count + _PRIOR_FRAMES))

    def save(self) -> None:
        self._database.save_state("mean", self._mean.astype("<f4").tobytes())
        self._database.save_state("mean count", json.dumps(self.keyframes).encode())

    def adapt(self, vector: np.ndarray) -> None:
        self.keyframes += 1
        if self._adapts:
            self._mean += (vector - self._mean) / np.float32(
                min(self.keyframes + _PRIOR_FRAMES, self._settings.adaptation + 1)
            )

    def centred(self, vector: np.ndarray) -> np.ndarray:
        return unit(vector - self._mean) if self._adapts else vector

    def matches(
        self,
        query: np.ndarray,
        matcher: Matcher,
        hidden: Collection[int],
        count: int,
        expected: Iterable[Place] = (),
        gps: GpsFix | None = None,
    ) -> list[Match]:
        """Verify the places that a sequence expects, the best near a fix, and `count` from the whole map."""
        chosen = [place for place in expected if place.key not in hidden]
        if gps is not None and len(near := self._near(gps)):
            chosen += [place for place, _ in self._found(query, _NEARBY, hidden, near) if place not in chosen]
        addresses = [self._memory.address(place.recording, place.progress) for place in chosen]
        wanted = len(chosen) + count
        for rank, (place, _) in enumerate(self._found(query, _SHORTLIST * count, hidden) if count else ()):
            if len(chosen) == wanted:
                break
            address = self._memory.address(place.recording, place.progress)
            crowd = sum(abs(address - other) < NEIGHBOURHOOD for other in addresses)
            if place not in chosen and (crowd < _PER_NEIGHBOURHOOD or rank < _PER_NEIGHBOURHOOD):
                chosen.append(place)
                addresses.append(address)
        return [self.verify(matcher, self._memory.recall(place)) for place in chosen]

    @staticmethod
    def verify(matcher: Matcher, remembered: Remembered) -> Match:
        return Match(remembered, matcher.align(remembered.landmarks).agreement)

    def _near(self, gps: GpsFix) -> np.ndarray:
        return self._database.near(gps, self._settings.radius + 4 * gps_sigma(gps))

    def _found(
        self, query: np.ndarray, count: int, hidden: Collection[int], among: Collection[int] | None = None
    ) -> list[tuple[Place, float]]:
        keys, similarities = self._database.search(query, count, hidden=hidden, among=among)
        places = zip(map(self._database.get, keys), similarities.tolist(), strict=True)
        return [(place, similarity) for place, similarity in places if place is not None]
