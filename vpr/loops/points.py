"""Places as geometry needs them: their features, their camera, and depths from its neighbouring keyframes."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.geometry import invert
from vpr.matching import triangulation
from vpr.matching.features import Depths, Features
from vpr.matching.stored import PlaceCalibration, unpack_features, unpack_picture
from vpr.matching.triangulation import Neighbour

FEATURES, CALIBRATION, _PICTURE = "keypoints", "calibration", "metric"  # The attachments' names.
_CACHED = 48
_WINDOWS = (4, 16, 64)  # Places to look through for one camera's keyframes, since a rig's are interleaved.
_SIMILAR = 8


class MappedView(NamedTuple):
    place: Place
    features: Features  # With the depths of a range sensor, if it had one that can be trusted.
    calibration: PlaceCalibration
    has_range: bool


class MappedViews:
    """Triangulating when asked, and not when a place is made, lets it use later keyframes too."""

    def __init__(self, database: PlaceDatabase) -> None:
        self._database = database
        self._features = lru_cache(maxsize=_CACHED)(self._read_features)
        self._calibration = lru_cache(maxsize=16 * _CACHED)(self._read_calibration)
        self._triangulated = lru_cache(maxsize=_CACHED)(self._triangulate)

    def forget(self) -> None:
        """Stored calibrations have changed."""
        self._calibration.cache_clear()
        self._triangulated.cache_clear()

    def read(self, place: Place, assumed: np.ndarray | None) -> MappedView | None:
        """Older maps do not state their camera's mount; it is taken to be `assumed`."""
        calibration = self._calibration(place) or PlaceCalibration(mount=assumed)
        if not calibration.usable or (features := self._features(place.key)) is None:
            return None
        has_range, scale = features.depths is not None, calibration.scale
        if features.depths and scale != 1:
            features = features.with_depths(features.depths.scaled(scale) if scale else None)
        return MappedView(place, features, calibration, has_range)

    def with_points(self, mapped: MappedView, quick: bool) -> Features:
        """A range sensor that disagrees with the odometry leaves the scale in doubt, so it gives none."""
        if mapped.has_range or mapped.place.pose is None or mapped.calibration.odometry_noise is None:
            return mapped.features
        mount, last = mapped.calibration.mount, self._database.last(mapped.place.recording)
        # While later keyframes are still to come, the result holds only until the next.
        newest = min(last.key, mapped.place.key + _WINDOWS[-1]) if last else 0
        return mapped.features.with_depths(
            self._triangulated(mapped.place, None if mount is None else mount.tobytes(), quick, newest)
        )

    def beside(self, mapped: MappedView, places: Iterable[Place]) -> Iterator[tuple[MappedView, Neighbour]]:
        """Those of the places whose poses relate to this one's."""
        place, mount, noise = mapped.place, mapped.calibration.mount, mapped.calibration.odometry_noise
        if place.pose is None or noise is None:
            return
        origin = invert(place.pose if mount is None else place.pose @ mount)
        for other in places:
            if other.pose is None or other.recording != place.recording or other.key == place.key:
                continue
            if (view := self.read(other, mount)) and (view.calibration.mount is None) == (mount is None):
                own = view.calibration.mount
                pose = origin @ (other.pose if own is None else other.pose @ own)
                yield view, Neighbour(view.features, pose, abs(other.travelled - place.travelled), noise)

    def outwards(self, mapped: MappedView, later: bool) -> Iterator[Place]:
        """The same camera's places, nearest first."""
        done = 1
        for window in _WINDOWS:
            places = self._database.neighbours(mapped.place.key, window * (not later), window * later)
            for place in (places if later else places[::-1])[done:]:
                if (self._calibration(place) or mapped.calibration).sensor == mapped.calibration.sensor:
                    yield place
            if (done := len(places)) <= window:
                return

    def _read_calibration(self, place: Place) -> PlaceCalibration | None:
        stored = self._database.attachment(place.key, CALIBRATION)
        return PlaceCalibration.from_bytes(stored) if stored else None

    def _read_features(self, key: int) -> Features | None:
        if packed := self._database.attachment(key, FEATURES):
            return unpack_features(packed)
        return unpack_picture(packed) if (packed := self._database.attachment(key, _PICTURE)) else None

    def _triangulate(self, place: Place, mount: bytes | None, quick: bool, _newest: int) -> Depths | None:
        mapped = self.read(place, None if mount is None else np.frombuffer(mount).reshape(4, 4))
        if mapped is None:
            return None
        count = 1 if quick and mount is not None else 2
        chosen: dict[bytes, Neighbour] = {}
        sides = [triangulation.doubling(self.outwards(mapped, later)) for later in (False, True)]
        if math.isnan(place.travelled):  # Photos come in any order.
            keys = self._database.search(self._database.vectors(place.key)[0], _SIMILAR)[0]
            sides.append(filter(None, map(self._database.get, keys)))
        for side in sides:
            neighbours = (neighbour for _, neighbour in self.beside(mapped, side))
            chosen |= {
                one.pose.tobytes(): one for one in triangulation.choose(mapped.features, neighbours, count)
            }
        return triangulation.triangulate(mapped.features, list(chosen.values()), mount is not None, quick)
