"""Depths for one camera's keypoints, from its other views, whose poses odometry gives roughly."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vpr.features import steerable
from vpr.geometry import invert, rotation_angle
from vpr.matching import hand_eye
from vpr.matching.bundle import (
    INLIER,
    POINT,
    RATIO,
    SURPRISING,
    VIEW,
    AdjustedBundle,
    PosedView,
    adjust,
    pair_up,
)
from vpr.matching.consistency import without_own_body
from vpr.matching.descriptors import DISTINCT, PROBED, STRONGEST, Matches, match, overlap
from vpr.matching.features import Depths, Features
from vpr.matching.matrices import product
from vpr.matching.relative import along, relative_motion

REACH = 16  # Keyframes to either side.
_MOVED = 3  # Sigmas of the odometry.
_SHARED, _MUCH_SHARED = 12, 34  # Of `overlap`.
_SLACK = 16
_FEWEST = 15
_FEWEST_UNMOUNTED = 3  # Lengths alone cannot be checked against the images, only against each other.
_SAME_SHAPE = 0.12
_LEVER = 0.5  # Metres, where the mount is not known.
_VAGUEST_SCALE = 0.25


class Neighbour(NamedTuple):
    features: Features
    pose: np.ndarray  # Its camera in the other; without a mount, its body in the other.
    travelled: float  # Metres between the two along the path; NaN if that is not known.
    noise: float  # The odometry's, over what is usual.

    def sigmas(self) -> np.ndarray:
        """Metres and radians."""
        straight = math.hypot(*self.pose[:3, 3].tolist())
        metres = self.travelled if self.travelled > straight else straight
        return self.noise * hand_eye.expected_error(metres, rotation_angle(self.pose))

    def placed(self) -> PosedView:
        return PosedView(self.features, self.pose, np.diag(self.sigmas().repeat(3) ** -2))


def doubling(nearest_first: Iterable[object]) -> Iterator:
    """The first, second, fourth and so on, and the last."""
    count = 0
    for count, item in enumerate(nearest_first, 1):
        if count & (count - 1) == 0:
            yield item
        if count == REACH:
            return
    if count & (count - 1):
        yield item


def choose(features: Features, side: Iterable[Neighbour], count: int) -> list[Neighbour]:
    """Walk away from the view while enough of it stays in sight, and take the last that have a baseline."""
    chosen: list[Neighbour] = []
    for neighbour in side:
        shared = overlap(_turned(features, neighbour.pose, PROBED), neighbour.features.keypoints.descriptors)
        if shared < _SHARED and len(chosen) >= count:
            break
        if math.hypot(*neighbour.pose[:3, 3].tolist()) > _MOVED * neighbour.sigmas()[0]:
            chosen.append(neighbour)
        if shared < _SHARED or (shared < _MUCH_SHARED and len(chosen) >= count):
            break
    return chosen[-count:]


def triangulate(
    features: Features, neighbours: Sequence[Neighbour], mounted: bool, quick: bool
) -> Depths | None:
    """The images correct each view's rotation and direction; only the scale is left to the odometry.

    None if the camera has hardly moved, or if the images contradict every neighbour's pose.
    """
    views, matches, told, count = [], [], [np.zeros(3)], STRONGEST if quick else None
    for neighbour in neighbours:
        ours = _turned(features, neighbour.pose if mounted else np.eye(4), count)
        found = without_own_body(
            features, neighbour.features, match(ours, neighbour.features.keypoints.descriptors[:count])
        )
        if view := neighbour.placed() if mounted else _by_length(features, neighbour, found):
            views.append(view)
            matches.append(found)
            told.append(neighbour.pose[:3, 3])
    if len(views) < (1 if mounted else _FEWEST_UNMOUNTED):
        return None
    pairs = pair_up(features, views, matches)
    while len(pairs) >= _FEWEST:
        solution = adjust(features, views, pairs, None, _SLACK, sturdy=False)
        numbers, agreeing = pairs[:, VIEW].astype(int), solution.errors < INLIER
        support = np.bincount(numbers, agreeing, len(views) + 1)
        # A view at the wrong distance still fits the points that it alone sees.
        lead = np.bincount(numbers, (pairs[:, RATIO] < DISTINCT) * (2 * agreeing - 1), len(views) + 1)
        refuted = ((support < _FEWEST) | (lead < 0) | (solution.surprises > SURPRISING))[numbers]
        if not (mounted or _is_same_shape(told, [invert(pose)[:3, 3] for pose in solution.poses])):
            return None
        if not refuted.any():
            return _depths(len(features), pairs, agreeing, solution)
        pairs = pairs[~refuted] if mounted else pairs[:0]
    return None


def _turned(features: Features, pose: np.ndarray, count: int | None) -> np.ndarray:
    """The strongest descriptors, as a camera at this pose would have them."""
    angle = math.atan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    return steerable.turned(features.keypoints.descriptors[:count], round(angle / math.tau * steerable.TURNS))


def _by_length(features: Features, neighbour: Neighbour, matches: Matches) -> PosedView | None:
    """Without a mount, odometry says only how far the camera went."""
    motion = relative_motion(
        features, neighbour.features, pair_up(features, [PosedView(neighbour.features)], [matches])
    )
    if motion is None or math.isinf(motion.rotation_sigma) or not motion.direction.any():
        return None
    pose = np.eye(4)
    pose[:3, :3] = motion.rotation.T
    pose[:3, 3] = -motion.direction @ motion.rotation * np.linalg.norm(neighbour.pose[:3, 3])
    sigma = math.hypot(neighbour.sigmas()[0], _LEVER * rotation_angle(pose))
    return PosedView(neighbour.features, pose, along(pose, sigma))


def _is_same_shape(told: list[np.ndarray], seen: list[np.ndarray]) -> bool:
    """Positions as rough as GPS may fit in length by chance, but not in all their mutual distances."""
    first, second = (np.linalg.norm(np.array(path)[:, None] - path, axis=2) for path in (told, seen))
    return bool(np.abs(first - second).max() < _SAME_SHAPE * second.max())


def _depths(count: int, pairs: np.ndarray, agreeing: np.ndarray, solution: AdjustedBundle) -> Depths | None:
    points, seen = pairs[:, POINT].astype(int), np.zeros(count, bool)
    seen[points[agreeing]] = True
    rows = np.flatnonzero(seen[points] & (solution.information > 0))
    inverse, information = solution.inverse_depths[rows], solution.information[rows]
    # How the poses' errors move each depth. Most of that is a share and an offset that all have alike.
    slopes, modes = solution.slopes[rows] / information[:, None], np.ones((len(rows), 2))
    modes[:, 0], middle = inverse, len(rows) // 2
    weighted = modes.T * np.minimum(information, np.sort(information)[middle])
    alike = np.linalg.solve(weighted @ modes + 1e-9 * np.eye(2), weighted @ slopes)
    shared, rest = alike @ solution.covariance @ alike.T, slopes - modes @ alike
    usual = np.array([np.sort(inverse)[middle], 1])
    if not (usual[0] > 0 and 0 < usual @ shared @ usual < (_VAGUEST_SCALE * usual[0]) ** 2):
        return None
    depths = Depths(np.zeros(count), np.zeros(count), shared + 1e-10 * np.eye(2))
    depths.inverse[points[rows]] = inverse
    own = np.abs(product(rest, solution.covariance) * rest).sum(axis=1)  # BLAS would start threads.
    depths.weights[points[rows]] = (1 / information + own) ** -0.5
    return depths
