"""From views to a pose or a refusal, and to what their geometry says of the match."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from vpr.config.metric import MetricSettings
from vpr.features.steerable import TURNS
from vpr.geometry import rotation_angle
from vpr.matching.absolute import fit_pose
from vpr.matching.bundle import (
    INLIER,
    POINT,
    RATIO,
    SURPRISING,
    VIEW,
    AdjustedBundle,
    PosedView,
    ours,
    pair_up,
    theirs,
)
from vpr.matching.consistency import judge, without_own_body
from vpr.matching.constraint import Constraint, Finding, Measurement
from vpr.matching.descriptors import DISTINCT, GUIDED, STRONGEST, Matches, likeliest_roll, match
from vpr.matching.features import Features, near
from vpr.matching.growing import grown
from vpr.matching.matrices import largest_sigma, positive_inverse
from vpr.matching.relative import relative_motion

PLENTY, _CHANCE = 80, 3  # Distinct matches.
_MATCHES = 200  # The most that are used of one view's.
_WITH_DEPTH = 0.7  # Of the inliers that a pose needs. The others fix only a line each, as chance does too.
_FEW = 0.4  # Of the same: what one view among several needs, and what must have been matched without a guide.
_WITH_GUIDED, _WITHOUT_DEPTH = 1.5, 1.6  # How much stricter the limits are for such weaker evidence.
# What a real calibration adds: metres, radians and a share. A poor one also shows in the inliers' errors.
_FLOOR, _FLOOR_SHARE = (0.005, math.radians(0.15)), 0.01
_USUAL_ERROR, _MISFITS = 0.6, (0.5, 3.0)
_SIGMA_LIMITS, _SIGMA_SHARE = (0.1, 0.25), 0.03  # Metres, and the share of the scene's depth between them.


class PoseEstimate(NamedTuple):
    finding: Finding = Finding.UNKNOWN
    pose: np.ndarray | None = None  # The query in the views' common frame.
    constraints: Sequence[Constraint | None] = ()  # For each view, if there is a pose.
    vagueness: float = math.inf  # How near the pose comes to being refused: 1 at the limit.


Outcome = TypeVar("Outcome", PoseEstimate, Measurement)


def matched(query: Features, place: Features, roll: int = 0) -> Matches:
    """At any roll. `roll` is the steps of `steerable.turned` to try first."""
    first, second = query.keypoints.descriptors, place.keypoints.descriptors
    for count in (STRONGEST, None):
        found = without_own_body(query, place, match(first[:count], second[:count], roll))
        if found.distinct >= PLENTY:
            return found
    if (other := likeliest_roll(first, second)) == roll % TURNS:
        return found
    rolled = without_own_body(query, place, match(first, second, other))
    return rolled if rolled.distinct > found.distinct + _CHANCE else found


class PoseSolver:
    def __init__(self, settings: MetricSettings) -> None:
        self.settings = settings

    def solve(self, query: Features, place: Features) -> Measurement:
        """Two views, with the depths that they have."""
        matches = matched(query, place)
        if max(query.points, place.points) < self.settings.min_inliers:
            return self.without_scale(query, place, matches)
        located = self.locate(query, [PosedView(place)], [matches])
        return Measurement(located.finding, located.constraints[0] if located.constraints else None)

    def locate(self, query: Features, views: Sequence[PosedView], matches: Sequence[Matches]) -> PoseEstimate:
        """The query's metric pose from all the views together."""
        useful = [_most_useful(view.features, one) for view, one in zip(views, matches, strict=True)]
        return self._either_motion(partial(self._locate, query, views), pair_up(query, views, useful))

    def persist(
        self, query: Features, views: Sequence[PosedView], matches: Sequence[Matches]
    ) -> PoseEstimate:
        """`locate`, and failing that again with more matches."""
        located = self.locate(query, views, matches)
        if located.constraints or located.finding is Finding.CONTRADICTED:
            return located
        more = [grown(query, view.features, one) for view, one in zip(views, matches, strict=True)]
        again = self.locate(query, views, more)
        return again if again.constraints else located

    def without_scale(self, query: Features, place: Features, matches: Matches) -> Measurement:
        pairs = pair_up(query, [PosedView(place)], [matches.only(slice(2 * _MATCHES))])
        return self._either_motion(partial(self._without_scale, query, place), pairs)

    def _either_motion(
        self, fit: Callable[[np.ndarray], tuple[Outcome, np.ndarray]], pairs: np.ndarray
    ) -> Outcome:
        """The motion that most pairs fit may be that of a van ahead, and the rest the scene's."""
        first, fits = fit(pairs)
        sides = np.count_nonzero(fits), np.count_nonzero(pairs[~fits, RATIO] < DISTINCT) / _FEW
        if first.finding is Finding.CONFIRMED or min(sides) < self.settings.min_inliers:
            return first
        second = fit(pairs[~fits])[0]
        return second if second.finding is Finding.CONFIRMED else first

    def _locate(
        self, query: Features, views: Sequence[PosedView], pairs: np.ndarray
    ) -> tuple[PoseEstimate, np.ndarray]:
        least = self.settings.min_inliers
        if len(pairs) < least or (solution := fit_pose(query, views, pairs)) is None:
            return PoseEstimate(), np.zeros(len(pairs), bool)
        numbers, fits = pairs[:, VIEW].astype(int), solution.errors < INLIER
        counts = np.bincount(numbers[fits], minlength=len(views) + 1)
        # Their poses are from another lap or frame. The view that fits best is taken at its word.
        astray = (solution.surprises > SURPRISING) & (np.arange(len(counts)) != counts.argmax())
        if astray[numbers].any():
            return self._locate(query, views, pairs[~astray[numbers]])[0], fits
        inliers = pairs[fits]
        deep = inliers[near(ours(inliers)) | near(theirs(inliers))]
        unguided = inliers[inliers[:, RATIO] < GUIDED]
        needed = least if len(unguided) == len(inliers) else _WITH_GUIDED * least
        support = min(_keypoints(inliers), _keypoints(deep) / _WITH_DEPTH)
        if support < needed or _keypoints(unguided) < _FEW * least:
            return PoseEstimate(), fits
        findings = set()
        for number in np.flatnonzero(2 * counts >= counts.max()).tolist():
            own, place = numbers == number, views[number - 1].features
            findings.add(
                judge(query, place, pairs[own], fits[own], _FEW * least, self.settings.min_agreement)
            )
        if Finding.CONFIRMED not in findings:
            return PoseEstimate(
                Finding.UNKNOWN if Finding.UNKNOWN in findings else Finding.CONTRADICTED
            ), fits
        depth = 1 / np.sort(np.maximum(ours(deep)[:, 3], theirs(deep)[:, 3]))[len(deep) // 2]
        vagueness = [self._vagueness(solution.pose_covariance(view), depth) for view in range(len(counts))]
        constraints: list[Constraint | None] = [None] * len(views)
        for view, count in enumerate(counts[1:].tolist(), 1):
            if count >= min(_FEW * least, counts.max()) and vagueness[view] <= 1:
                constraints[view - 1] = _constraint(solution, view, count)
        if vagueness[0] > 1 or not any(constraints):
            return PoseEstimate(Finding.CONFIRMED), fits
        scarcity = _WITH_DEPTH * needed / len(deep)
        return PoseEstimate(
            Finding.CONFIRMED, solution.poses[0], constraints, max(vagueness[0], scarcity)
        ), fits

    def _vagueness(self, covariance: np.ndarray, depth: float) -> float:
        """A pose's sigmas, as a share of their limits."""
        by_depth = min(max(_SIGMA_SHARE * depth, _SIGMA_LIMITS[0]), _SIGMA_LIMITS[1])
        limit = self.settings.max_position_sigma or by_depth
        if not math.isfinite(covariance.sum()):
            return math.inf
        metres, radians = largest_sigma(covariance[:3, :3]), largest_sigma(covariance[3:, 3:])
        return max(metres / limit, math.degrees(radians) / self.settings.max_rotation_sigma)

    def _without_scale(
        self, query: Features, place: Features, pairs: np.ndarray
    ) -> tuple[Measurement, np.ndarray]:
        least = self.settings.min_inliers
        if len(pairs) < least or (motion := relative_motion(query, place, pairs)) is None:
            return Measurement(), np.zeros(len(pairs), bool)
        finding = judge(query, place, pairs, motion.inliers, least, self.settings.min_agreement)
        is_sure = _WITHOUT_DEPTH * math.degrees(motion.rotation_sigma) <= self.settings.max_rotation_sigma
        needed, constraint = max(_WITHOUT_DEPTH * least, len(pairs) / 2), None
        if finding is Finding.CONFIRMED and is_sure and motion.support >= needed:
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = motion.rotation, motion.direction
            constraint = Constraint(pose, False, motion.support, None)
        return Measurement(finding, constraint), motion.inliers


def _most_useful(place: Features, matches: Matches) -> Matches:
    """The most distinct; and where the place has few depths, all that have one."""
    if len(matches.ours) > _MATCHES and 0 < place.points < len(place) // 2:
        return matches.only(
            near(place.table[matches.theirs]) | (np.arange(len(matches.ours)) < _MATCHES // 2)
        )
    return matches.only(slice(_MATCHES))


def _constraint(solution: AdjustedBundle, view: int, inliers: int) -> Constraint:
    pose = solution.poses[view]
    sizes = math.hypot(*pose[:3, 3].tolist()), rotation_angle(pose)
    floor = [least**2 + (_FLOOR_SHARE * size) ** 2 for least, size in zip(_FLOOR, sizes, strict=True)]
    errors = np.sort(solution.errors[solution.errors < INLIER])
    misfit = min(max(errors[len(errors) // 2] / _USUAL_ERROR, _MISFITS[0]), _MISFITS[1])
    covariance = misfit * (solution.pose_covariance(view) + misfit * np.diag(np.repeat(floor, 3)))
    information = positive_inverse(covariance)
    return Constraint(pose, True, inliers, (information + information.T) / 2)


def _keypoints(pairs: np.ndarray) -> int:
    """A keypoint that several views match counts once."""
    return int(np.count_nonzero(np.bincount(pairs[:, POINT].astype(int))))
