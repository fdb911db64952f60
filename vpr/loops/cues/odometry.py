"""Odometry: against places on another floor or beyond its drift, and for one whose pose it repeats."""

import math
from collections.abc import Sequence

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.geometry import rotation_angle
from vpr.loops.cues import Evidence, beyond
from vpr.loops.place_cache import CachedPlace
from vpr.loops.query import Query
from vpr.loops.result import GateReason

_MOST_FOR = 3.0
_FARTHEST_VIEW = 10.0  # Metres.
_REACH = 1.5  # In progress: poses this close, and within ...
_TURN = math.radians(25)  # ... this angle, show one view.


def weigh(query: Query, candidates: Sequence[CachedPlace], settings: LoopSettings) -> Evidence:
    found = [_weigh_one(query, candidate, settings) for candidate in candidates]
    return Evidence(np.array([ratio for ratio, _ in found]), lambda index: found[index][1])


def _weigh_one(query: Query, candidate: CachedPlace, settings: LoopSettings) -> tuple[float, GateReason]:
    now, then, notes = query.place, candidate.place, query.notes
    related = (now.recording, notes.origins) == (then.recording, candidate.notes.origins)
    if not (settings.use_odometry and related) or now.pose is None or then.pose is None:
        return 0.0, _SILENT

    # Height that came gradually may be drift. Height that came steeply is another floor.
    height = min(abs(now.pose[2, 3] - then.pose[2, 3]), abs(notes.climbed - candidate.notes.climbed))
    limit = settings.height_tolerance + settings.drift * (notes.climbing - candidate.notes.climbing)
    if height > limit:
        verdict = GateReason("height", "the poses are {:.1f} m apart in height, over {:.1f}", height, limit)
        return beyond(height, limit, 0.1 * settings.height_tolerance), verdict

    apart, travelled = math.dist(now.pose[:3, 3], then.pose[:3, 3]), now.travelled - then.travelled
    if notes.odometry_resets != candidate.notes.odometry_resets or not travelled > 0:  # Or it is stuck.
        return 0.0, _SILENT
    radius, drift = min(settings.radius, _FARTHEST_VIEW), settings.drift * travelled
    against = beyond(apart, radius + 0.5 * drift, 0.3 * drift + 0.01)
    # Drift seldom brings a look-alike's pose just onto the query's.
    reach = min(radius, _REACH * travelled / max(now.progress - then.progress, _REACH))
    turn = rotation_angle(now.pose[:3, :3].T @ then.pose[:3, :3])
    support = _MOST_FOR * math.exp(-0.5 * ((apart / reach) ** 2 + (turn / _TURN) ** 2))
    verdict = GateReason("odometry", "the poses are {:.0f} m apart, over {:.0f}", apart, radius + drift)
    return against + support, verdict


_SILENT = GateReason("odometry", "the poses cannot be compared", 0, 0)
