"""Where an image was taken, from the places that it matches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr.database.place import Place
from vpr.geometry import GpsFix, ground_distance

SAME_SPOT_METRES = 25.0


@dataclass(frozen=True, slots=True)
class Position:
    gps: GpsFix | None = None
    point: np.ndarray | None = None  # x y z in the frame of the best match's pose.
    support: int = 0  # How many of the matches agree on it.


def estimate_position(places: Sequence[Place], scores: Sequence[float]) -> Position:
    """`places` are best first. The position is the weighted mean of those at the same spot as the best.

    Odometry gives just the best place's position: it drifts between laps, so a mean would be on neither.
    """
    if not places:
        return Position()
    best = places[0]
    point = None if best.pose is None else best.pose[:3, 3]
    if best.gps is None:
        return Position(None, point, int(point is not None))
    fixes, weights = zip(
        *(
            (place.gps, max(score, 1e-6))
            for place, score in zip(places, scores, strict=True)
            if place.gps and ground_distance(place.gps, best.gps) <= SAME_SPOT_METRES
        ),
        strict=True,
    )
    # A mean of directions from the earth's centre knows no zone border, date line or pole.
    north, east = np.radians([(fix.latitude, fix.longitude) for fix in fixes]).T
    x, y, z = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]) @ weights
    latitude, longitude = math.degrees(math.atan2(z, math.hypot(x, y))), math.degrees(math.atan2(y, x))
    return Position(GpsFix(latitude, longitude, best.gps.altitude), point, len(fixes))
