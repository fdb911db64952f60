"""Loops between two saved maps, from what their places keep."""

from typing import NamedTuple

import numpy as np

from vpr.config import Settings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.normalise import unit
from vpr.geometry import ground_distance
from vpr.loops.odometer import gps_sigma
from vpr.loops.points import MappedViews
from vpr.matching.alignment import Matcher
from vpr.matching.constraint import Edge
from vpr.matching.solver import PoseSolver

_SEARCHED, _MEASURED = 8, 2
_PROMISING = 0.15  # The agreement below which geometry is not tried.


class Crossing(NamedTuple):
    match: Place
    edge: Edge  # The place's body in the match's.


class Joiner:
    """A lone loop may be a look-alike; the graph joins only on several that agree."""

    def __init__(self, source: PlaceDatabase, target: PlaceDatabase, settings: Settings) -> None:
        self._source, self._target, self._settings = source, target, settings.loops
        self._ours, self._theirs = MappedViews(source), MappedViews(target)
        self._solver, self._mean = PoseSolver(settings.metric), source.mean()

    def crossing(self, place: Place) -> Crossing | None:
        """For a place of the source. Older maps state no mount, so each is taken to have the other's."""
        if self._ours.read(place, None) is None:
            return None
        for match in self._candidates(place):
            stated = self._theirs.read(match, None)
            ours = self._ours.read(place, stated and stated.calibration.mount)
            theirs = ours and self._theirs.read(match, ours.calibration.mount)
            if not (ours and theirs) or ours.calibration.mount is None:
                continue
            views = self._ours.with_points(ours, quick=False), self._theirs.with_points(theirs, quick=False)
            constraint = self._solver.solve(*views).constraint
            if (
                edge := constraint
                and constraint.mounted(ours.calibration.mount, theirs.calibration.mount).body
            ):
                return Crossing(match, edge)
        return None

    def _candidates(self, place: Place) -> list[Place]:
        target, vector = self._target, self._source.vectors(place.key)[0]
        keys, _ = target.search(
            unit(vector - self._mean) if target.encoder.is_dot_product else vector, _SEARCHED
        )
        matches = [match for match in map(target.get, keys) if match and self._may_be_near(place, match)]
        matcher = Matcher(self._source.landmarks(place.key))
        agreements = np.array([matcher.align(target.landmarks(match.key)).agreement for match in matches])
        return [matches[i] for i in np.argsort(-agreements)[:_MEASURED] if agreements[i] > _PROMISING]

    def _may_be_near(self, place: Place, match: Place) -> bool:
        if not (self._settings.use_gps and place.gps and match.gps):
            return True
        sigmas = 3 * np.hypot(gps_sigma(place.gps), gps_sigma(match.gps))
        return ground_distance(place.gps, match.gps) <= self._settings.radius + sigmas
