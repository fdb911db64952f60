"""GPS: a sharp fix speaks for the places near it and against the rest, and a vague one says little."""

import math
from collections.abc import Sequence

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.geometry import ground_distance
from vpr.loops.cues import Evidence, beyond
from vpr.loops.odometer import gps_sigma
from vpr.loops.place_cache import CachedPlace
from vpr.loops.query import Query
from vpr.loops.result import GateReason

_MOST_FOR = 1.0  # Look-alikes are often close by, so nearness proves little.
_STEEPNESS = 0.75  # Of the stated sigma: at 3 sigmas past the radius, even a perfect picture is in doubt.


def weigh(query: Query, candidates: Sequence[CachedPlace], settings: LoopSettings) -> Evidence:
    ratios, now = np.zeros(len(candidates)), query.place.gps
    figures = {}
    for index, candidate in enumerate(candidates):
        then = candidate.place.gps
        if settings.use_gps and now and then and not (query.notes.gps_suspect or candidate.notes.gps_suspect):
            apart, sigma = ground_distance(now, then), math.hypot(gps_sigma(now), gps_sigma(then))
            sharpness = settings.radius**2 / (settings.radius**2 + (2 * sigma) ** 2)
            ratios[index] = _MOST_FOR * sharpness + beyond(apart, settings.radius, _STEEPNESS * sigma)
            figures[index] = apart, settings.radius + 3 * sigma
    return Evidence(
        ratios, lambda i: GateReason("gps", "the fixes are {:.0f} m apart, over {:.0f}", *figures[i])
    )
