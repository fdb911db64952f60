"""Where in the map a single image was taken."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from statistics import median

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
from vpr.matching.bundle import Placed
from vpr.matching.solver import Located, matched

_SHORTLIST, _BATCH = 100, 12
_CLEAR = 2.5
_CACHED = 1024
_MATCHED, _POOLED = 24, 10  # Places whose keypoints are matched, and the best of those, which give the pose.
_FEWEST, _SHARE = 5, 0.15  # Distinct matches that such a place needs: in all, and of the best one's.
_MAP_INFORMATION = np.diag(np.repeat([0.02, math.radians(0.5)], 3) ** -2)  # Of a pose against those near it.
_PRIOR_PLACES = 10  # The mean of a few places is mostly those places, so it starts from zero.


class Locator:
    """It changes nothing, so any thread may use it. `pose_of` gives a place's body in the map's frame."""

    def __init__(
        self,
        database: PlaceDatabase,
        settings: LoopSettings,
        poses: Poses,
        pose_of: Callable[[Place], np.ndarray | None],
    ) -> None:
        self._database, self._settings, self._poses, self._pose_of = database, settings, poses, pose_of
        self._landmarks = lru_cache(maxsize=_CACHED)(database.landmarks)

    def locate(self, frame: Frame, description: Description, top: int) -> list[Candidate]:
        if description.blank:
            return []
        candidates = self._ranked(description, max(top, _MATCHED if frame.camera else 0), frame.gps)
        if not candidates or frame.camera is None:
            return candidates[:top]
        return self._posed(frame, candidates)[:top]

    def doubt(self, frame: Frame, best: Place) -> str:
        """Why the frame has no `map_pose`."""
        if objection := self._poses.objection(frame):
            return objection
        if (mapped := self._poses.mapped.read(best, np.eye(4))) is None:
            return "the best match was mapped without a sound calibration"
        if self._pose_of(best) is None:
            return "the best match was mapped without a pose"
        if mapped.calibration.mount is None:
            return "the best match was mapped without a sound source.body_from_camera"
        return "too few keypoints agree on one, or it is too uncertain"

    def _posed(self, frame: Frame, candidates: list[Candidate]) -> list[Candidate]:
        """Those that bear a pose out come first."""
        seen = self._poses.observation(frame)
        if seen is None or (query := seen.features) is None:
            return candidates
        mount, found = seen.calibration.mount, []
        # Older maps state no mount. A wrong guess gives no points, as the images then contradict the poses.
        assumed = np.eye(4) if mount is None else mount
        for candidate in candidates[:_MATCHED]:
            mapped, body = self._poses.mapped.read(candidate.place, assumed), self._pose_of(candidate.place)
            if mapped and body is not None and mapped.calibration.mount is not None:
                found.append((matched(query, mapped.features), mapped, body @ mapped.calibration.mount))
        found.sort(key=lambda one: -one[0].distinct)
        found = [
            one for one in found[:_POOLED] if one[0].distinct >= max(_FEWEST, _SHARE * found[0][0].distinct)
        ]
        views = [
            Placed(self._poses.mapped.with_points(one, quick=False), pose, _MAP_INFORMATION)
            for _, one, pose in found
        ]
        located = self._poses.solver.persist(query, views, [one[0] for one in found]) if views else Located()
        if located.pose is None:
            alone = self._poses.measure_seen(frame, seen, candidates[0].place)
            first = replace(candidates[0], constraint=alone.constraint)
            return [first, *candidates[1:]]
        constraints = {
            mapped.place.key: constraint.mounted(mount, mapped.calibration.mount)
            for (_, mapped, _), constraint in zip(found, located.constraints, strict=True)
            if constraint
        }
        posed = (replace(one, constraint=constraints.get(one.place.key)) for one in candidates)
        best, *rest = sorted(posed, key=lambda one: one.constraint is None)
        map_pose = located.pose if mount is None else located.pose @ invert(mount)
        return [replace(best, map_pose=map_pose), *rest]

    def _ranked(self, description: Description, top: int, gps: GpsFix | None) -> list[Candidate]:
        database, vector = self._database, description.vector
        if database.encoder.is_dot_product:
            share = np.float32(len(database) / (len(database) + _PRIOR_PLACES))
            vector = unit(vector - share * database.mean())
        near = database.near(gps, self._settings.radius + 4 * gps_sigma(gps)) if gps else ()
        keys, similarities = database.search(vector, max(top, _SHORTLIST), among=near if len(near) else None)
        matcher = Matcher(description.landmarks)
        candidates: list[Candidate] = []
        for key, similarity in zip(keys, similarities.tolist(), strict=True):
            if len(candidates) >= top and len(candidates) % _BATCH == 0 and _stands_out(candidates):
                break
            if place := database.get(key):
                agreement = matcher.align(self._landmarks(place.key)).agreement
                score = float(np.clip(combine(agreement, similarity), 0, 1))
                candidates.append(Candidate(place, score, similarity, agreement))
        return sorted(candidates, key=lambda candidate: (-candidate.score, -candidate.similarity))


def _stands_out(candidates: list[Candidate]) -> bool:
    """Whether the best agrees so much better than the later ones that the rest will not catch up."""
    agreements = [candidate.agreement for candidate in candidates]
    return max(agreements) > _CLEAR * median(agreements[len(agreements) // 2 :])
