"""A camera's metric pose against one or more views, where either side has depths."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from vpr.geometry import invert, rotation_angle
from vpr.matching.bundle import INLIER, RATIO, VIEW, AdjustedBundle, PosedView, adjust, ours, theirs
from vpr.matching.consensus import consensus
from vpr.matching.descriptors import DISTINCT
from vpr.matching.features import Features, near
from vpr.matching.matrices import motion

_DRAWN = 500
_FEWEST = 5
_FIRM_RADIANS, _FIRM_SHARE = 0.005, 0.8
_DECISIVE, _AS_GOOD = 4, 0.9  # One pose must beat another by this many pairs, and by this share.
_SLACK = 8
_ORBIT, _SAME = 0.4, 0.02  # Radians.
_UNREPEATED = 3


def fit_pose(query: Features, views: Sequence[PosedView], pairs: np.ndarray) -> AdjustedBundle | None:
    """A narrow or repetitive view fits several poses. Those that cannot be ruled out widen the covariance."""
    if (rough := _rough_pose(views, pairs, 0)) is None and len(views) == 1:
        return None
    solutions = [] if rough is None else [adjust(query, views, pairs, rough, 2)]
    if len(views) == 1 and _is_firm(solutions[0], pairs):
        return solutions[0]
    subsets = [pairs]
    if len(views) > 1:  # One view with sharp depths may do better than all together.
        sharp = np.bincount(pairs[near(theirs(pairs)), VIEW].astype(int), minlength=len(views) + 1)
        subsets += [pairs[pairs[:, VIEW] == view] for view in 1 + np.argsort(-sharp[1:])[:2]]
    starts = (_rough_pose(views, drawn, attempt) for attempt, drawn in enumerate(subsets, 1))
    solutions += [adjust(query, views, pairs, start, _SLACK) for start in starts if start is not None]
    if (best := _best(solutions)) is None:
        return None
    if not _is_sharp(best):
        solutions += [adjust(query, views, pairs, start, 2 * _SLACK) for start in _orbits(best, pairs)]
        best = _best(solutions) or best
    turns = sorted(rotation_angle(invert(best.poses[0]) @ one.poses[0]) for one in solutions)
    if len(turns) > 1 and turns[1] > _SAME and not _is_sharp(best):
        best.covariance[:] *= _UNREPEATED**2  # No second start led here, so there may be a better pose yet.
    for rival in solutions:
        if rival is not best and rival.support > min(best.support - _DECISIVE, _AS_GOOD * best.support):
            offsets = np.zeros((len(best.poses), 8))
            offsets[:, :6] = list(map(_difference, best.poses, rival.poses))
            # The nearer a rival comes in support, the more it counts.
            best.covariance[:] += np.outer(offsets, offsets) / (4 + (best.support - rival.support) ** 2)
    return best


def _best(solutions: list[AdjustedBundle]) -> AdjustedBundle | None:
    sound = (one for one in solutions if one.support >= _FEWEST and np.abs(one.covariance).max() < 1e9)
    return max(sound, key=lambda solution: solution.support, default=None)


def _is_sharp(solution: AdjustedBundle) -> bool:
    """Against the view that fixes it best."""
    variances = solution.covariance.diagonal().reshape(-1, 8)
    return bool(variances[1:, 3:6].sum(axis=1).min() < _FIRM_RADIANS**2)


def _orbits(solution: AdjustedBundle, pairs: np.ndarray) -> Iterator[np.ndarray]:
    """Poses to either side around the points, the way that is least sure: a plane's tilt may be mirrored."""
    rows = np.flatnonzero((solution.errors < INLIER) & (solution.inverse_depths > 0))
    if len(rows):
        centre = np.append(np.median(ours(pairs)[rows, :2], axis=0), 1) / np.median(
            solution.inverse_depths[rows]
        )
        axis = np.linalg.eigh(solution.pose_covariance(0)[3:, 3:])[1][:, -1]
        for angle in (-_ORBIT, _ORBIT):
            orbit = motion(np.concatenate([np.zeros(3), angle * axis]))
            orbit[:3, 3] = centre - orbit[:3, :3] @ centre
            yield solution.poses[0] @ orbit


def _is_firm(solution: AdjustedBundle, pairs: np.ndarray) -> bool:
    distinct = solution.errors[pairs[:, RATIO] < DISTINCT]
    return _is_sharp(solution) and int(np.count_nonzero(distinct < INLIER)) > _FIRM_SHARE * len(distinct)


def _difference(pose: np.ndarray, other: np.ndarray) -> np.ndarray:
    change = invert(pose) @ other
    return np.concatenate([change[:3, 3], cv2.Rodrigues(change[:3, :3])[0].ravel()])


def _rough_pose(views: Sequence[PosedView], pairs: np.ndarray, attempt: int) -> np.ndarray | None:
    """The query in the views' common frame, from the side that has more depths."""
    if len(pairs) < _FEWEST:
        return None
    first = views[int(pairs[0, VIEW]) - 1].pose
    own = pairs[near(ours(pairs)) & (pairs[:, VIEW] == pairs[0, VIEW])]
    mapped = pairs[near(theirs(pairs))][:_DRAWN]
    if len(own) > len(mapped):
        pose, score = consensus(_table(ours(own), theirs(own)), attempt)
    else:
        table = _table(theirs(mapped), ours(mapped))
        if len(views) > 1:
            moves = (invert(first) @ [view.pose for view in views])[mapped[:, VIEW].astype(int) - 1]
            vectors = table[:6].reshape(2, 3, len(mapped))
            vectors[:] = np.einsum("nij,kjn->kin", moves[:, :3, :3], vectors)
            vectors[0] += moves[:, :3, 3].T
        pose, score = consensus(table, attempt)
        pose = invert(pose)
    return first @ pose if score >= _FEWEST else None


def _table(points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    table = np.ones((9, len(points)))
    table[:2], table[6:] = points[:, :2].T, rays[:, :3].T
    table[:3] /= points[:, 3]
    table[3:6] = table[:3] * (2.5 / (points[:, 3] * points[:, 4]))
    return table
