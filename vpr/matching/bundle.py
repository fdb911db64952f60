"""Bundle adjustment of one image's points and a few other views of them.

The points belong to the anchor image, as rays with inverse depths. Each view has six parameters of pose,
and two for the error that its own depths share. View 0 sees nothing: it is the frame in which the others have
prior poses, and its two further parameters are those of the anchor's depths.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vpr.features.jit import float_kernel, inline
from vpr.features.simd import load, store, total
from vpr.matching.descriptors import Matches
from vpr.matching.features import Features
from vpr.matching.matrices import copy, motion, positive_inverse, product, rigid_inverse

INLIER = 11.3  # Chi-squared, of a pair ...
SURPRISING = 27.9  # ... and of a view against its prior pose, at 99.99%.
_CORRELATION = 2.0  # Neighbouring keypoints err alike, so a pose's sigma is this many times the formal one.
_REACH = 6.0  # The chi-squared at which a pair has a quarter of its weight.
_DISTRUSTED = 3
_NEAREST = 5.0  # The sigma of an inverse depth about which nothing is known.
_MOST_STEPS = 12
_COOLING, _SETTLED = 2.5, 0.05
_FAILED = 1e6
_ERROR, _INVERSE, _INFORMATION, _LEVERAGE, _TRUST = range(5)  # What is fitted for each pair.
_SHARE, _OFFSET = np.eye(8)[6].copy(), np.eye(8)[7].copy()
_IDENTITY = np.eye(4)
_HELD, _FREE, _UNUSED = 1e12 * np.eye(6), 1e-6 * np.eye(6), np.eye(2)
# The columns of a pair: the anchor's and the view's rows of `Features.table`, their two keypoints, the view,
# and the match's ratio.
_X, _Y, _SIGMA, _DEPTH, _WEIGHT, _SEEN, POINT, PARTNER, VIEW, RATIO = 0, 1, 2, 3, 4, 5, 10, 11, 12, 13


class PosedView(NamedTuple):
    """A view, and what is known of its camera's pose in some frame."""

    features: Features
    pose: np.ndarray = _IDENTITY
    information: np.ndarray = _HELD


class AdjustedBundle(NamedTuple):
    poses: np.ndarray  # The anchor in the common frame, and then in each view.
    covariance: np.ndarray  # Eight rows for each.
    errors: np.ndarray  # Each pair's chi-squared.
    surprises: np.ndarray  # Each view's chi-squared against its prior pose.
    inverse_depths: np.ndarray  # At the first pair of each point, as are the two below.
    information: np.ndarray
    slopes: np.ndarray  # Of the inverse depth, by all the parameters.

    @property
    def support(self) -> float:
        """The pairs that agree, each counted by how well."""
        return float((_REACH / (_REACH + self.errors)).sum())

    def pose_covariance(self, view: int) -> np.ndarray:
        return self.covariance[8 * view : 8 * view + 6, 8 * view : 8 * view + 6]


def ours(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, :_SEEN]


def theirs(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, _SEEN:POINT]


def pair_up(anchor: Features, views: Sequence[PosedView], matches: Sequence[Matches]) -> np.ndarray:
    """A row for each match, most distinct first."""
    pairs, start = np.empty((sum(len(found.ours) for found in matches), 14)), 0
    for number, (view, found) in enumerate(zip(views, matches, strict=True), 1):
        rows, start = pairs[start : start + len(found.ours)], start + len(found.ours)
        rows[:, :_SEEN] = anchor.table.take(found.ours, axis=0)
        rows[:, _SEEN:POINT] = view.features.table.take(found.theirs, axis=0)
        rows[:, POINT], rows[:, PARTNER], rows[:, VIEW], rows[:, RATIO] = (
            found.ours,
            found.theirs,
            number,
            found.ratios,
        )
    return pairs if len(views) == 1 else pairs[np.argsort(pairs[:, RATIO], kind="stable")]


def adjust(
    anchor: Features,
    views: Sequence[PosedView],
    pairs: np.ndarray,
    pose: np.ndarray | None,
    slack: float,
    sturdy: bool = True,
) -> AdjustedBundle:
    """From `pose`, the anchor in the common frame; without one, that frame is the anchor's own.

    `slack` is how many sigmas off the pairs may be at first. A `sturdy` covariance leaves out the most
    influential points: beside a distant wall, one chance match can seem to fix a pose.
    """
    priors = np.array([_IDENTITY if pose is None else pose, *(view.pose for view in views)])
    information = np.array([_HELD if pose is None else _FREE, *(v.information for v in views)])
    depths = anchor.depths, *(view.features.depths for view in views)
    shared = np.array([one.shared if one else _UNUSED for one in depths])
    order = np.argsort(pairs[:, POINT].astype(np.int16), kind="stable")
    return AdjustedBundle(*_adjust(pairs, order, priors, information, shared, float(slack), sturdy))


@float_kernel
def _adjust(
    pairs: np.ndarray,
    order: np.ndarray,
    priors: np.ndarray,
    information: np.ndarray,
    shared: np.ndarray,
    slack: float,
    sturdy: bool,
) -> tuple[np.ndarray, ...]:
    views, size = len(priors), 8 * len(priors)
    poses, modes = np.empty_like(priors), np.zeros((views, 2))
    for view in range(views):
        copy(product(rigid_inverse(priors[view]), priors[0]) if view else priors[0], poses[view])
    surprises, fitted, slopes = np.zeros(views), np.zeros((5, len(pairs))), np.zeros((len(pairs), size))
    fitted[_TRUST], covariance, steps, is_last = 1, np.zeros((0, 0)), 0, False
    while True:
        system = np.zeros((size + 1, size))  # The normal matrix, and below it the right-hand side.
        _add_priors(system, poses, modes, priors, information, shared, surprises)
        _add_points(system, pairs, order, poses, modes, slack, covariance, fitted, slopes)
        inverse = positive_inverse(system[:size])
        step, gain = product(system[size:], inverse)[0], 0.0
        for k in range(size):
            gain += step[k] * system[size, k]
        steps += slack == 1
        has_settled = slack == 1 and (gain < _SETTLED or steps >= _MOST_STEPS)
        if is_last or (has_settled and not sturdy):
            return poses, inverse, fitted[_ERROR], surprises, fitted[_INVERSE], fitted[_INFORMATION], slopes
        for view in range(views):
            copy(product(poses[view], motion(step[8 * view :])), poses[view])
            modes[view, 0] += step[8 * view + 6]
            modes[view, 1] += step[8 * view + 7]
        is_last = has_settled and len(covariance) > 0
        if is_last:
            for _ in range(min(_DISTRUSTED, len(pairs))):
                strongest = fitted[_LEVERAGE].argmax()
                fitted[_TRUST, strongest] = fitted[_LEVERAGE, strongest] = 0
        slack = max(1.0, slack / _COOLING)
        covariance = inverse if sturdy and slack == 1 and not is_last else np.zeros((0, 0))


@float_kernel
def _add_priors(
    system: np.ndarray,
    poses: np.ndarray,
    modes: np.ndarray,
    priors: np.ndarray,
    information: np.ndarray,
    shared: np.ndarray,
    surprises: np.ndarray,
) -> None:
    for view in range(len(poses)):
        at, weights = 8 * view, positive_inverse(shared[view])
        for i in range(2):
            for j in range(2):
                system[at + 6 + i, at + 6 + j] += weights[i, j]
                system[-1, at + 6 + i] -= weights[i, j] * modes[view, j]
        pose = poses[view] if view else np.eye(4)
        off = product(rigid_inverse(priors[view]), product(poses[0], rigid_inverse(pose)))
        slopes = np.zeros((6, 7))  # By the anchor's step in the frame, less that in the view; then the error.
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            slopes[i, 6], slopes[3 + i, 6] = off[i, 3], (off[k, j] - off[j, k]) / 2
            for axis in range(3):
                slopes[i, axis] = slopes[3 + i, 3 + axis] = pose[i, axis]
                slopes[i, 3 + axis] = pose[j, 3] * pose[k, axis] - pose[k, 3] * pose[j, axis]
        weighted = product(information[view], slopes)
        for i in range(7):
            for j in range(7):
                value = 0.0
                for k in range(6):
                    value += slopes[k, i] * weighted[k, j]
                if j == 6:
                    surprises[view] = value
                elif i == 6:
                    system[-1, j] -= value
                    system[-1, at + j] += value * (view > 0)
                else:
                    system[i, j] += value
                    if view:
                        system[at + i, at + j] += value
                        system[at + i, j] -= value
                        system[i, at + j] -= value


@float_kernel
def _add_points(
    system: np.ndarray,
    pairs: np.ndarray,
    order: np.ndarray,
    poses: np.ndarray,
    modes: np.ndarray,
    slack: float,
    covariance: np.ndarray,
    fitted: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Each depth is fitted afresh and eliminated. Given a covariance, each point's leverage is found too."""
    size, rows, blocks = system.shape[1], np.zeros((3, 16)), np.zeros(len(poses), np.int64)
    damping, reach, stop = 1 / (_CORRELATION * slack) ** 2, _REACH * slack**2, 0
    while stop < len(order):
        start, first = stop, np.uintp(order[stop])
        told, sure = pairs[first, _DEPTH], pairs[first, _WEIGHT] ** 2
        known = sure + _NEAREST**-2
        own = (told * (1 + modes[0, 0]) + modes[0, 1]) * sure / known
        pull, firmness = 1e-9 * own, 1e-9
        while stop < len(order) and pairs[order[stop], POINT] == pairs[first, POINT]:
            pair = np.uintp(order[stop])
            depth, weight, fitted[_ERROR, pair] = _fit_alone(pairs, pair, poses, modes, own, known)
            weight *= (reach / (reach + fitted[_ERROR, pair])) ** 2
            pull, firmness, stop = pull + weight * depth, firmness + weight, stop + 1
        depth, scale, row = pull / firmness, damping * fitted[_TRUST, first], int(first) * size
        firmness, pull, leverage, count = known, known * (own - depth), 0.0, 0
        for k in range(stop - start + (sure > 0)):
            if k < stop - start:
                pair = np.uintp(order[start + k])
                at, error = 8 * int(pairs[pair, VIEW]), _linearise(pairs, pair, poses, modes, depth, rows)
                if stop - start > 1:  # It must also agree with the point's other views.
                    fitted[_ERROR, pair] = max(fitted[_ERROR, pair], error)
                weight = (reach / (reach + fitted[_ERROR, pair])) ** 2
                x, y, z = load(rows, 0, 8), load(rows, 16, 8), load(rows, 32, 8)
                firmness += weight * (rows[0, 8] ** 2 + rows[1, 8] ** 2 + rows[2, 8] ** 2)
                pull += weight * (rows[0, 8] * rows[0, 9] + rows[1, 8] * rows[1, 9] + rows[2, 8] * rows[2, 9])
            else:  # The anchor's own depth.
                at, weight = 0, known
                store(rows, 32, load(_SHARE, 0, 8) * -told - load(_OFFSET, 0, 8))
                rows[2, 8], rows[2, 9], z = 1, own - depth, load(rows, 32, 8)
                x = y = z * 0
            x, y, z = x * weight, y * weight, z * weight
            store(slopes, row + at, x * rows[0, 8] + y * rows[1, 8] + z * rows[2, 8])
            _add(system, size * size + at, (x * rows[0, 9] + y * rows[1, 9] + z * rows[2, 9]) * scale)
            for i in range(8):
                line = x * rows[0, i] + y * rows[1, i] + z * rows[2, i]
                _add(system, (at + i) * size + at, line * scale)
                if len(covariance):
                    leverage += total(line * load(covariance, (at + i) * size + at, 8))
            blocks[count], count = at, count + 1
        for k in range(count):
            line = load(slopes, row + blocks[k], 8) * (-1 / firmness)
            _add(system, size * size + blocks[k], line * (scale * pull))
            for other in range(count):
                for i in range(blocks[other], blocks[other] + 8):
                    slope = slopes[first, np.uintp(i)]
                    _add(system, i * size + blocks[k], line * (scale * slope))
                    if len(covariance):
                        leverage += total(line * load(covariance, i * size + blocks[k], 8)) * slope
        fitted[_INVERSE, first], fitted[_INFORMATION, first] = depth + pull / firmness, firmness
        fitted[_LEVERAGE, first] = leverage


@inline
def _add(array: np.ndarray, at: int, values: Any) -> None:
    store(array, at, load(array, at, 8) + values)


@inline
def _turned(pairs: np.ndarray, pair: int, poses: np.ndarray, view: int, axis: int) -> float:
    return (
        poses[view, axis, 0] * pairs[pair, _X] + poses[view, axis, 1] * pairs[pair, _Y] + poses[view, axis, 2]
    )


@inline
def _fit_alone(
    pairs: np.ndarray, pair: int, poses: np.ndarray, modes: np.ndarray, own: float, known: float
) -> tuple[float, float, float]:
    """The inverse depth that suits one pair best, its information, and the chi-squared that is left."""
    view = np.uintp(pairs[pair, VIEW])
    u, v, z, tz = (
        pairs[pair, _SEEN + _X],
        pairs[pair, _SEEN + _Y],
        _turned(pairs, pair, poses, view, 2),
        poses[view, 2, 3],
    )
    told = pairs[pair, _SEEN + _DEPTH] * (1 + modes[view, 0]) + modes[view, 1]
    sharp, sure = (
        1 / (pairs[pair, _SIGMA] ** 2 + pairs[pair, _SEEN + _SIGMA] ** 2),
        pairs[pair, _SEEN + _WEIGHT] ** 2,
    )
    # Multiplied by the point's z in the view, all three errors are linear in the inverse depth.
    a, b, c = (
        _turned(pairs, pair, poses, view, 0) - u * z,
        _turned(pairs, pair, poses, view, 1) - v * z,
        -told * z,
    )
    da, db, dc = poses[view, 0, 3] - u * tz, poses[view, 1, 3] - v * tz, 1 - told * tz
    information = sharp * (da * da + db * db) + sure * dc * dc + known
    depth = (known * own - sharp * (a * da + b * db) - sure * c * dc) / information
    depth = max(depth, -1 / math.sqrt(information))  # Beyond the horizon only by its noise.
    z += depth * tz
    if not 0.2 < z < 5:  # No descriptor outlasts such a change of distance.
        return depth, information, _FAILED
    error = sharp * ((a + depth * da) ** 2 + (b + depth * db) ** 2) + sure * (c + depth * dc) ** 2
    return depth, information, error / (z * z) + known * (depth - own) ** 2


@inline
def _linearise(
    pairs: np.ndarray, pair: int, poses: np.ndarray, modes: np.ndarray, depth: float, rows: np.ndarray
) -> float:
    """Fill a row for each of x, y and depth: nine derivatives and the residual, in sigmas."""
    view = np.uintp(pairs[pair, VIEW])
    z = max(_turned(pairs, pair, poses, view, 2) + depth * poses[view, 2, 3], 0.1)
    sharp = 1 / math.sqrt(pairs[pair, _SIGMA] ** 2 + pairs[pair, _SEEN + _SIGMA] ** 2)
    x, y, error = pairs[pair, _X], pairs[pair, _Y], 0.0
    for row in range(3):
        if row < 2:
            weight, told = sharp, pairs[pair, _SEEN + row]
            value = (_turned(pairs, pair, poses, view, row) + depth * poses[view, row, 3]) / z
            a, b, c, d = poses[view, row, 0], poses[view, row, 1], poses[view, row, 2], poses[view, row, 3]
        else:
            weight, value = pairs[pair, _SEEN + _WEIGHT], depth / z
            told = pairs[pair, _SEEN + _DEPTH] * (1 + modes[view, 0]) + modes[view, 1]
            a, b, c, d = 0.0, 0.0, 0.0, 1.0
            rows[row, 6], rows[row, 7] = -weight * pairs[pair, _SEEN + _DEPTH], -weight
        gain = weight / z
        a, b = (a - value * poses[view, 2, 0]) * gain, (b - value * poses[view, 2, 1]) * gain
        c, d = (c - value * poses[view, 2, 2]) * gain, (d - value * poses[view, 2, 3]) * gain
        rows[row, 0], rows[row, 1], rows[row, 2] = a * depth, b * depth, c * depth
        rows[row, 3], rows[row, 4], rows[row, 5] = y * c - b, a - x * c, x * b - y * a
        rows[row, 8], rows[row, 9] = d, (told - value) * weight
        error += rows[row, 9] ** 2
    return error
