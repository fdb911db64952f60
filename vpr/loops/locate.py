"""Where in the map a single image was taken."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.description import Description
from vpr.encoding.normalise import unit
from vpr.frame import Frame
from vpr.geometry import GpsFix, invert
from vpr.loops.odometer import gps_sigma
from vpr.loops.poses import Poses
from vpr.loops.result import Candidate
from vpr.matching.alignment import Matcher, combine

_SHORTLIST = 100
_PRIOR_PLACES = 10  # The mean of a few places is mostly those places, so it starts from zero.


def stored_pose(place: Place) -> np.ndarray | None:
    return place.pose


class Locator:
    """It changes nothing, so any thread may use it. `pose_of` gives a place's body in the map's frame."""

    def __init__(
        self,
        database: PlaceDatabase,
        settings: LoopSettings,
        poses: Poses,
        pose_of: Callable[[Place], np.ndarray | None] = stored_pose,
    ) -> None:
        self._database, self._settings, self._poses, self._pose_of = database, settings, poses, pose_of

    def locate(self, frame: Frame, description: Description, top: int) -> list[Candidate]:
        if description.blank:
            return []
        candidates = self._ranked(description, top, frame.gps)
        if not candidates or frame.camera is None:
            return candidates
        best = candidates[0]
        constraint, body = self._poses.measure(frame, best.place).constraint, self._pose_of(best.place)
        map_pose = None
        if constraint and constraint.has_scale and body is not None and constraint.place_mount is not None:
            mount = frame.camera.body_from_camera
            map_pose = body @ constraint.place_mount @ constraint.pose
            map_pose = map_pose if mount is None else map_pose @ invert(mount)
        return [replace(best, constraint=constraint, map_pose=map_pose), *candidates[1:]]

    def _ranked(self, description: Description, top: int, gps: GpsFix | None) -> list[Candidate]:
        database, vector = self._database, description.vector
        if database.encoder.is_dot_product:
            share = np.float32(len(database) / (len(database) + _PRIOR_PLACES))
            vector = unit(vector - share * database.mean())
        near = database.near(gps, self._settings.radius + 4 * gps_sigma(gps)) if gps else ()
        keys, similarities = database.search(vector, max(top, _SHORTLIST), among=near if len(near) else None)
        matcher, candidates = Matcher(description.landmarks), []
        for key, similarity in zip(keys, similarities.tolist(), strict=True):
            if place := database.get(key):
                agreement = matcher.align(database.landmarks(key)).agreement
                score = float(np.clip(combine(agreement, similarity), 0, 1))
                candidates.append(Candidate(place, score, similarity, agreement))
        return sorted(candidates, key=lambda candidate: (-candidate.score, -candidate.similarity))[:top]
