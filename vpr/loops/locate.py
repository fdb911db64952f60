"""Where in the map a single image was taken."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.normalise import unit
from vpr.frame import Frame
from vpr.geometry import invert
from vpr.loops.odometer import gps_sigma
from vpr.loops.poses import Poses
from vpr.loops.ranking import Ranker, best_first, stands_out
from vpr.loops.result import Candidate
from vpr.loops.views import all_views
from vpr.matching.bundle import PosedView
from vpr.matching.solver import PoseEstimate, matched

_SHORTLIST, _TRIED = 100, 6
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

    def locate(self, frame: Frame, top: int, every_view: bool = False) -> list[Candidate]:
        """Turned and zoomed views are tried until a match stands out, or with `every_view` regardless."""
        candidates = self._ranked(frame, max(top, _MATCHED if frame.camera else 0), every_view)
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
            PosedView(self._poses.mapped.with_points(one, quick=False), pose, _MAP_INFORMATION)
            for _, one, pose in found
        ]
        located = (
            self._poses.solver.persist(query, views, [one[0] for one in found]) if views else PoseEstimate()
        )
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

    def _ranked(self, frame: Frame, top: int, every_view: bool) -> list[Candidate]:
        database, encoder, gps = self._database, self._database.encoder, frame.gps
        working = encoder.source.working_image(frame.image)
        upright = encoder.with_landmarks(encoder.describe_working([working])[0], frame.image)
        if upright.blank:
            return []
        mean = np.float32(len(database) / (len(database) + _PRIOR_PLACES)) * database.mean()
        near = database.near(gps, self._settings.radius + 4 * gps_sigma(gps)) if gps else ()

        def search(vector: np.ndarray, count: int) -> tuple[list[int], np.ndarray]:
            vector = unit(vector - mean) if encoder.is_dot_product else vector
            keys, similarities = database.search(vector, count, among=near if len(near) else None)
            return keys.tolist(), similarities

        ranker = Ranker(search, self._landmarks, top, max(top, _SHORTLIST))
        matches = ranker.rank(upright)
        if matches and (every_view or not stands_out(matches)):
            for others in ranker.in_views(encoder, working, upright, all_views(self._settings), _TRIED):
                matches += others
                if not every_view and stands_out(others):
                    break
        found = ((database.get(match.key), match) for match in best_first(matches)[:top])
        return [
            Candidate(place, min(max(match.score, 0.0), 1.0), match.similarity, match.agreement)
            for place, match in found
            if place
        ]
