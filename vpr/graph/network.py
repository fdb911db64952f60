"""The least-squares problem of a graph: its poses, and the edges that pull on them."""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from vpr.features.jit import kernel
from vpr.graph.earth import Survey, survey
from vpr.graph.elimination import Elimination
from vpr.graph.odometry import LEAST_MOTION, refined_noise, step_roots
from vpr.graph.ordering import Pattern, components, elimination_pattern
from vpr.graph.records import FREE, GIVEN, NO_ODOMETRY, Status, find
from vpr.graph.twists import exponentials, inverses, logarithm, relate, whitening

_CAUCHY_WIDTH = 4.0  # Sigmas, over a loop's six numbers.
_BUDGET, _QUICK_BUDGET = 5e6, 1e6  # Products of blocks in one elimination, beyond which loops are thinned.
_EARTH_ROOT = np.diag([1e-4] * 3 + [1.0] * 3)  # Holds what the fixes leave open, such as a road's roll.
_PROBED_EDGES = 4000


class Linear(NamedTuple):
    """Errors in sigmas, and their derivatives: first the odometry's, then the loops', then the earth's."""

    errors: np.ndarray
    jacobians: np.ndarray
    elimination: Elimination


class _Buffer:
    """Memory that is used again, since fresh pages take as long to get as to fill."""

    def __init__(self) -> None:
        self._numbers = np.empty(0)

    def empty(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(self._numbers) < (size := math.prod(shape)):
            self._numbers = np.empty(size + size // 8)
        return self._numbers[:size].reshape(shape)

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        (numbers := self.empty(shape)).fill(0)
        return numbers


class Network:
    """Call `connect` after a change of `status` or `cuts`. Nodes go by their rows."""

    def __init__(self, nodes: np.ndarray, links: np.ndarray, stated_noise: np.ndarray) -> None:
        self.nodes, self.links, self.stated_noise = nodes, links, stated_noise
        self.keys = np.ascontiguousarray(nodes["key"])
        self.ends = np.column_stack([find(self.keys, links[end]) for end in ("other", "key")])
        self.recordings = nodes["recording"].astype(int)
        self.order = np.lexsort((nodes["track"], self.recordings))  # Along each track in turn.
        self.poses, self.status = nodes["pose"].copy(), links["status"].astype(int)
        self.cuts = np.zeros(len(nodes), bool)  # Where the odometry has proved not to hold.
        self.noise = np.tile(stated_noise, (self.recordings.max(initial=0) + 1, 1))
        settled = np.flatnonzero(np.isfinite(nodes["noise"][:, 0]))
        self.noise[self.recordings[settled]] = nodes["noise"][settled]
        self.inflation, self.stride = float(links["inflation"].max(initial=1)), 1
        self._budget, self._growth, self._jacobians, self._blocks = _BUDGET, 2, _Buffer(), _Buffer()
        # Each node's first fellow, or itself.
        groups = np.where(nodes["group"] == GIVEN, -1.0 - self.recordings, nodes["group"])
        _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
        self._leaders = np.where(groups == FREE, np.arange(len(nodes)), firsts[numbers])

    def hurry(self, stride: int) -> None:
        """Thin the loops more readily. How many laps there are foretells how much."""
        laps = len(self.nodes) // max(len(self.nodes) - len(self.links), 1) if len(self.links) > 5000 else 1
        self._budget, self._growth, self.stride = (
            _QUICK_BUDGET,
            4,
            max(stride, min(laps, 32) if laps > 4 else 1),
        )

    def connect(self) -> None:
        """Work out the tracks, and the frames that accepted loops join them into, each by its first row."""
        pairs = np.column_stack([self.order[:-1], self.order[1:]])
        tracks, recordings = self.nodes["track"][pairs], self.recordings[pairs]
        follows = (tracks[:, 0] == tracks[:, 1]) & (recordings[:, 0] == recordings[:, 1])
        self._steps = pairs[follows & (tracks[:, 0] != NO_ODOMETRY) & ~self.cuts[pairs[:, 1]]]
        self.tracks = components(len(self.nodes), self._steps)[0]
        rows = np.arange(len(self.nodes))
        self._given = np.column_stack([np.tile(rows, 2), np.concatenate([self.tracks, self._leaders])])
        accepted = self.ends[self.status == Status.ACCEPTED]
        self.frames = components(len(rows), np.concatenate([self._given, accepted]))[0]
        self._pattern: Pattern | None = None

    def reckon(self, known: np.ndarray) -> None:
        """Each node that is not `known` follows its odometry from the nearest in its track that is."""
        order, places = self.order, np.arange(len(self.order))
        before = order[np.maximum.accumulate(np.where(known[order], places, 0))]
        after = order[np.minimum.accumulate(np.where(known[order], places, len(order) - 1)[::-1])[::-1]]
        rows, before, after = (column[~known[order]] for column in (order, before, after))
        guides = np.where(known[before] & (self.tracks[before] == self.tracks[rows]), before, after)
        guided = known[guides] & (self.tracks[guides] == self.tracks[rows])
        odometry, lone = self.nodes["odometry"], rows[~guided & np.isnan(self.poses[rows, 0, 0])]
        self.poses[lone], rows, guides = odometry[lone], rows[guided], guides[guided]
        self.poses[rows] = self.poses[guides] @ inverses(odometry[guides]) @ odometry[rows]

    def surveys(self) -> dict[int, Survey]:
        fixed = np.flatnonzero(np.isfinite(self.nodes["fix"][:, 0]))
        fixed = fixed[np.argsort(self.frames[fixed], kind="stable")]
        frames, starts = np.unique(self.frames[fixed], return_index=True)
        found = (survey(self.nodes, rows) for rows in np.split(fixed, starts[1:]))
        return {frame: each for frame, each in zip(frames.tolist(), found, strict=False) if each}

    def _arrange(self) -> None:
        """Choose the edges and the variables. The earth is one more pose in each frame that has fixes."""
        nodes, rows, self._surveys = self.nodes, np.arange(len(self.nodes)), self.surveys()
        self._earths = np.reshape([each.fit(self.poses) for each in self._surveys.values()], (-1, 4, 4))
        is_variable = np.append(
            (self._leaders == rows) & (self.frames != rows), np.ones(len(self._earths), bool)
        )
        numbers = np.where(is_variable, np.cumsum(is_variable) - 1, -1)
        self._variables = np.append(numbers[self._leaders], numbers[len(rows) :])
        self._owners = np.flatnonzero(is_variable)
        self._moving = steps = self._steps[np.diff(self._variables[self._steps])[:, 0] != 0]
        self._measured = inverses(nodes["odometry"][steps[:, 0]]) @ nodes["odometry"][steps[:, 1]]
        self._motions = np.maximum(np.diff(nodes["motion"][steps])[:, 0], LEAST_MOTION)
        self._roots: tuple[np.ndarray, np.ndarray] | None = None
        earthed = [
            np.column_stack([np.full(len(each.rows) + 1, earth), np.append(each.rows, frame)])
            for earth, (frame, each) in zip(count(len(rows)), self._surveys.items())
        ]
        while self._pattern is None:
            self.used = self._thinned()
            self._pairs = np.concatenate([steps, self.ends[self.used], *earthed])
            budget = self._budget + 10 * len(rows) if self.stride < len(rows) else np.inf
            self._pattern = elimination_pattern(len(self._owners), self._variables[self._pairs], budget)
            self.stride *= 1 if self._pattern else self._growth
        self.loop_edges = slice(len(steps), len(steps) + len(self.used))

    def _thinned(self) -> np.ndarray:
        """Many laps of one route tie everything to everything: then one loop in each `stride` keyframes."""
        accepted = np.flatnonzero(self.status == Status.ACCEPTED)
        if self.stride == 1:
            return accepted
        kept = np.zeros(len(accepted), bool)
        kept[np.unique(self.ends[accepted, 1] // self.stride, return_index=True)[1]] = True
        pairs = np.concatenate([self._given, self.ends[accepted[kept]], self.ends[accepted]])
        return accepted[kept | components(len(self.nodes), pairs)[1][-len(accepted) :]]

    def loop_errors(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In sigmas, and their derivatives."""
        errors, jacobians = np.empty((len(which), 6)), np.empty((len(which), 6, 6))
        roots = whitening(self.links["covariance"][which] * self.inflation)
        _linearise(self.poses, self.ends[which], self.links["pose"][which], roots, errors, jacobians)
        return errors, jacobians

    def linearise(self, noise: np.ndarray, trusted: np.ndarray | None = None) -> Linear:
        """It holds until the next call. `trusted` loops keep their full weight, however far off they are."""
        if self._pattern is None:
            self._arrange()
        assert self._pattern
        if self._roots is None or not np.array_equal(self._roots[0], noise):
            each = noise[self.recordings[self._moving[:, 1]]]
            self._roots = noise.copy(), step_roots(self._measured, self._motions, each)
        errors, jacobians = np.empty((len(self._pairs), 6)), self._jacobians.empty((len(self._pairs), 6, 6))
        _linearise(self.poses, self._moving, self._measured, self._roots[1], errors, jacobians)

        loops, at = self.loop_edges, self.loop_edges.stop
        errors[loops], jacobians[loops] = self.loop_errors(self.used)
        weights = (1 + np.square(errors[loops]).sum(axis=1) / _CAUCHY_WIDTH**2) ** -0.5
        if trusted is not None:
            weights[trusted[self.used]] = 1
        errors[loops] *= weights[:, None]
        jacobians[loops] *= weights[:, None, None]

        poses = np.concatenate([self.poses, self._earths]) if self._surveys else self.poses
        for each in self._surveys.values():
            pairs = self._pairs[at : at + len(each.rows) + 1]
            measured, roots = inverses(poses[pairs[0, 0]]) @ poses[pairs[:, 1]], np.zeros((len(pairs), 6, 6))
            scales = np.sqrt(each.weights(measured[:-1, :3, 3]))[:, None] / each.sigmas
            roots[:-1, :3, :3], roots[-1] = scales[..., None] * measured[:-1, :3, :3], _EARTH_ROOT
            measured[:-1, :3, 3] = each.points
            _linearise(poses, pairs, measured, roots, errors[at:], jacobians[at:])
            at += len(pairs)
        centres, ends = poses[self._owners, :3, 3], self._variables[self._pairs]
        return Linear(
            errors, jacobians, Elimination(self._pattern, centres, ends, jacobians, self._blocks.zeros)
        )

    def change(
        self, jacobians: np.ndarray, twists: np.ndarray, pairs: np.ndarray | None = None
    ) -> np.ndarray:
        """What the twists add to the errors of all edges, or of those between `pairs` of rows."""
        ends = self._variables[self._pairs if pairs is None else pairs]
        return np.einsum("nij,nj->ni", jacobians, twists[ends[:, 1]] - twists[ends[:, 0]])

    def covariances(
        self, linear: Linear, links: np.ndarray, rows: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        return linear.elimination.covariances(self._variables[self.ends[links]], rows, groups)

    def step(self, linear: Linear, share: float = 1.0) -> float:
        """One step of Gauss and Newton's method. Return by how much it should lower the sum of squares."""
        twists = linear.elimination.solve(-linear.errors)
        if not np.isfinite(twists).all():
            raise FloatingPointError
        motions = exponentials(share * twists[self._variables])
        self.poses, self._earths = (
            motions[: len(self.poses)] @ self.poses,
            motions[len(self.poses) :] @ self._earths,
        )
        return float(np.square(self.change(linear.jacobians, twists)).sum())

    def refine_noise(self, linear: Linear) -> float:
        """Compare the errors with those that random measurements leave. Return the largest log change."""
        rng, probes = np.random.default_rng(0), int(np.clip(_PROBED_EDGES // len(linear.errors), 1, 16))

        def remaining(errors: np.ndarray) -> np.ndarray:
            return np.square(errors - self.change(linear.jacobians, linear.elimination.solve(errors)))

        squares, shape = remaining(linear.errors), linear.errors.shape
        redundancies = sum(remaining(2.0 * rng.integers(0, 2, shape) - 1) for _ in range(probes)) / probes
        before, owners = np.append(self.noise, self.inflation), self.recordings[self._moving[:, 1]]
        sums = [
            np.column_stack([np.bincount(owners, axis, len(self.noise)) for axis in each[: len(owners)].T])
            for each in (squares, np.asarray(redundancies))
        ]
        each = zip(self.noise, *sums, strict=True)
        self.noise = np.array([refined_noise(noise, self.stated_noise, *rest) for noise, *rest in each])
        found, expected = squares[self.loop_edges].sum(), np.asarray(redundancies)[self.loop_edges].sum()
        self.inflation = float(np.clip(self.inflation * (found + 6) / (expected + 6), 1, 25))
        return float(np.abs(np.log(np.append(self.noise, self.inflation) / before)).max())


@kernel
def _linearise(
    poses: np.ndarray,
    pairs: np.ndarray,
    measured: np.ndarray,
    roots: np.ndarray,
    errors: np.ndarray,
    jacobians: np.ndarray,
) -> None:
    found, off, twist = np.empty((4, 4)), np.empty((4, 4)), np.empty(6)
    for edge in range(len(pairs)):
        end, root, rows = poses[pairs[edge, 1]], roots[edge], jacobians[edge]
        relate(poses[pairs[edge, 0]], end, found)
        relate(measured[edge], found, off)
        logarithm(off, twist)
        for row in range(6):
            errors[edge, row] = 0.0
            for k in range(6):
                errors[edge, row] += root[row, k] * twist[k]
                rows[row, k] = 0.0
                for axis in range(3):
                    rows[row, k] += end[k % 3, axis] * root[row, k - k % 3 + axis]
            for axis in range(3):
                first, second = (axis + 1) % 3, (axis + 2) % 3
                rows[row, 3 + axis] += end[first, 3] * rows[row, second] - end[second, 3] * rows[row, first]
