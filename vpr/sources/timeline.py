"""Poses and GPS fixes between their samples."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import cv2
import numpy as np

from vpr.geometry import GpsFix, ground_distance

T = TypeVar("T")


class Timeline(Generic[T]):
    """The latest samples of one sensor, in stamp order."""

    def __init__(self, capacity: int = 4096) -> None:
        self.capacity = capacity
        self.stamps: list[float] = []
        self.values: list[T] = []

    def add(self, stamp: float, value: T) -> None:
        index = bisect_left(self.stamps, stamp)
        end = index + (self.stamps[index : index + 1] == [stamp])
        self.stamps[index:end], self.values[index:end] = [stamp], [value]
        if len(self.stamps) > self.capacity:
            self.drop(1)

    def drop(self, count: int | None = None) -> None:
        """Forget the oldest samples, or all."""
        del self.stamps[:count], self.values[:count]

    @property
    def latest(self) -> float:
        return self.stamps[-1] if self.stamps else -math.inf


class RateLimit:
    """Thins a stream to `rate` frames a second, on a steady beat, so that jitter costs no frames."""

    def __init__(self, rate: float) -> None:
        self._rate, self._due = rate, -math.inf

    def admits(self, stamp: float) -> bool:
        early = (self._due - stamp) * self._rate  # In periods; well beyond one, the clock jumped back.
        if 0.1 < early < 1.2:
            return False
        self._due = (self._due if -1 < early <= 0.1 else stamp) + 1 / self._rate
        return True


def nearest(stamps: Sequence[float] | np.ndarray, stamp: float, tolerance: float) -> int | None:
    after = bisect_left(stamps, stamp)
    around = range(max(0, after - 1), min(len(stamps), after + 1))
    index = min(around, key=lambda index: abs(stamps[index] - stamp), default=None)
    return index if index is not None and abs(stamps[index] - stamp) <= tolerance + 1e-6 else None


def bracket(
    stamps: Sequence[float] | np.ndarray, stamp: float, max_gap: float, tolerance: float
) -> tuple[int, int, float] | None:
    """The samples before and after `stamp`, and how far between them it lies; else the nearest one twice."""
    after = bisect_left(stamps, stamp)
    if 0 < after < len(stamps) and (gap := stamps[after] - stamps[after - 1]) <= max_gap + 1e-6:
        return after - 1, after, float((stamp - stamps[after - 1]) / gap)
    index = nearest(stamps, stamp, tolerance)
    return None if index is None else (index, index, 0.0)


def blend_poses(first: np.ndarray, second: np.ndarray, fraction: float) -> np.ndarray:
    """Linear in position, and along the shortest turn."""
    pose = first + fraction * (second - first)
    turn = cv2.Rodrigues(first[:3, :3].T @ second[:3, :3])[0]
    pose[:3, :3] = first[:3, :3] @ cv2.Rodrigues(fraction * turn)[0]
    return pose


def fix_at(fixes: Timeline[GpsFix], stamp: float, max_gap: float, own_gap: float = 0.0) -> GpsFix | None:
    found = bracket(fixes.stamps, stamp, max(max_gap, own_gap), max_gap / 2)
    if found is None:
        return None
    before, after, fraction = found
    first, second = fixes.values[before], fixes.values[after]
    if before == after:  # A held fix is off by what the robot has driven since.
        other = abs(before - 1)
        if other == len(fixes.stamps):
            return first
        speed = ground_distance(first, fixes.values[other]) / (fixes.stamps[before] - fixes.stamps[other])
        return replace(first, sigma=math.hypot(first.sigma, speed * (stamp - fixes.stamps[before])))
    if fraction == 1:
        return second
    eastward = math.remainder(second.longitude - first.longitude, 360)  # The short way, at the date line too.
    return GpsFix(
        first.latitude + fraction * (second.latitude - first.latitude),
        math.remainder(first.longitude + fraction * eastward, 360),
        first.altitude + fraction * (second.altitude - first.altitude),
        max(first.sigma, second.sigma),
        max(first.vertical_sigma, second.vertical_sigma),
    )
