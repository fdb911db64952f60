"""Which loops to believe, and the poses that follow from them.

Neighbouring loops that agree form a run, which is judged whole: against the rest of the graph before it is
taken in, and again while it is in. The longer a run, the more disagreement it outweighs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vpr.graph.network import Network
from vpr.graph.ordering import components
from vpr.graph.records import Status
from vpr.graph.twists import differences, inverses

# Chi squared, with six degrees of freedom.
_MEDIAN = 5.3
_LIMIT, _HIGHEST_LIMIT = 30.0, 300.0  # For one loop, and for the longest run.
_STRAINED = 100.0  # For a run that a kidnapping might explain.

_SUSPECTS = 200  # The loops that are each tested against all the others: those that fit worst.
_FAR_WORSE = 3.0  # Times the variance. The solver would rather let go of the loops than bend such odometry.
_NEIGHBOURS, _GAP = 6, 20  # The earlier loops that one is compared with, and the keyframes between them.
_JOINING, _CHALLENGING, _KIDNAPPED = 2, 3, 10  # Loops in a run.
_LINEAR_ANGLE = 1.0  # Radians. Loops that are further off wait until earlier ones have been closed.
_STRIKES = 2  # A loop that was taken out so often stays out.
_MOST_ROUNDS, _MOST_STEPS, _NOISE_ROUNDS = 300, 12, 10


class _Trial(NamedTuple):
    """A run that is let in although it disagrees, in case smaller ones are at fault."""

    members: np.ndarray
    poses: np.ndarray
    status: np.ndarray


class Consensus:
    def __init__(self, network: Network, tried: np.ndarray) -> None:
        """`tried` holds, for each loop, how long its run was when it last failed a trial."""
        self._network, self.tried = network, tried
        self._strikes = np.zeros(len(tried), int)
        self._trial: _Trial | None = None

    def optimise(self, thorough: bool) -> Iterator[bool]:
        """Yield after each step whether the poses are worth showing."""
        network, is_checked, noise_rounds = self._network, True, _NOISE_ROUNDS if thorough else 1
        tolerance, is_solved = 0.01 if thorough else 3.0, False
        for _ in range(_MOST_ROUNDS):
            self._find_runs()
            before = network.status == Status.ACCEPTED
            if self._extend() or self._join():
                is_checked = False
            elif (is_solved and not is_checked) or self._open_runs().any():
                if not self._judge() and is_solved and not noise_rounds:
                    return
                is_checked = np.array_equal(before, network.status == Status.ACCEPTED)
            fresh = (network.status == Status.ACCEPTED) & ~before
            if is_solved and is_checked:
                if not noise_rounds or not (before.any() or network.surveys()):
                    return
                while noise_rounds:
                    linear = network.linearise(network.noise)
                    network.step(linear)
                    noise_rounds = noise_rounds - 1 if network.refine_noise(linear) > 0.1 else 0
                    yield False
            gain, share = np.inf, 1.0
            for step in range(_MOST_STEPS):
                linear = network.linearise(network.noise, fresh if step < 2 else None)
                last, gain = gain, network.step(linear, share)
                share /= 2 if step > 2 and gain > last else 1  # It is swinging to and fro.
                is_solved = gain < tolerance * (1 + len(network.used) / 100)
                yield self._trial is None and (is_solved or (step < 2 and gain < last))
                if is_solved:
                    break
            is_solved = True

    def _set(self, which: np.ndarray, status: Status) -> bool:
        self._network.status[which] = status
        self._network.connect()
        return True

    def _find_runs(self) -> None:
        network = self._network
        (others, queries), links = network.ends.T, network.links
        places, motion = np.argsort(network.order)[queries], network.nodes["motion"][queries]
        order = np.lexsort((others, places))
        spread = links["covariance"].diagonal(0, 1, 2).reshape(-1, 2, 3).sum(axis=2) * network.inflation
        # Where each loop puts its query, and with that the frame of the odometry.
        bodies, odometry = network.poses[others] @ links["pose"], network.nodes["odometry"][queries]
        frames = bodies @ inverses(odometry)
        self._angles = np.linalg.norm(differences(network.poses[queries], bodies)[:, 3:], axis=1)
        recordings, cautious = network.recordings[queries], np.maximum(network.noise, network.stated_noise)
        noise = cautious.reshape(-1, 2, 3).max(axis=2)[recordings]

        partners, least = np.arange(len(links)), np.full(len(links), np.inf)
        for lag in range(1, _NEIGHBOURS + 1):
            late, early = order[lag:], order[:-lag]
            near = (least[late] > _MEDIAN) & (places[late] - places[early] <= _GAP)
            near &= network.tracks[queries[late]] == network.tracks[queries[early]]
            near &= network.frames[others[late]] == network.frames[others[early]]
            late, early = late[near], early[near]
            off = np.square(differences(frames[early] @ odometry[late], bodies[late])).reshape(-1, 2, 3)
            # The drift counts twice: between the queries, and between their matches.
            drift = 2 * noise[late] * (motion[late] - motion[early])[:, None]
            variances = spread[late] + spread[early] + drift
            lever = np.square(odometry[late, :3, 3] - odometry[early, :3, 3]).sum(axis=1)
            variances[:, 0] += lever * (spread[early, 1] + drift[:, 1] / 3)
            squares = (off.sum(axis=2) / variances).sum(axis=1)
            better = squares < least[late]
            partners[late[better]], least[late[better]] = early[better], squares[better]

        # Odometry that is far worse than was thought shows in every pair.
        scales = np.ones(len(cautious))
        for recording in np.unique(recordings):
            if len(found := least[(recordings == recording) & np.isfinite(least)]) >= 5:
                scales[recording] = np.clip(1.5 * np.median(found) / _MEDIAN, 1, 100)
        self._cautious = cautious * scales[:, None]
        network.noise = np.where(scales[:, None] > _FAR_WORSE, self._cautious, network.noise)
        agreeing = np.flatnonzero(least < _LIMIT / 2 * scales[recordings])
        self._runs = components(len(links), np.column_stack([agreeing, partners[agreeing]]))[0]
        self._sizes = np.bincount(self._runs, links["count"], len(links))[self._runs].astype(int)
        self._is_inside = network.frames[others] == network.frames[queries]
        self._is_taken = np.isin(self._runs, self._runs[network.status == Status.ACCEPTED])

    def _open_runs(self) -> np.ndarray:
        return self._is_inside & ~self._is_taken & (self._strikes < _STRIKES)

    def _take_in(self, wanted: np.ndarray) -> bool:
        """All before the first that is too far turned for the solver to know the way round, or just that."""
        queries = self._network.ends[:, 1]
        horizon = queries[wanted & (self._angles > _LINEAR_ANGLE)].min(initial=len(self._network.nodes))
        self._network.status[wanted] = Status.PENDING
        early = wanted & (queries < horizon)
        return self._set(early if early.any() else wanted & (queries == horizon), Status.ACCEPTED)

    def _extend(self) -> bool:
        wanted = self._is_taken & (self._network.status == Status.PENDING)
        return bool(wanted.any()) and self._take_in(wanted)

    def _join(self) -> bool:
        """The longest run between two frames moves the later frame into the earlier."""
        network, joined = self._network, False
        firsts = np.flatnonzero(~self._is_inside & (self._runs == np.arange(len(self._runs))))
        for first in firsts[np.argsort(-self._sizes[firsts], kind="stable")]:
            other, query = network.ends[first]
            frames = network.frames[other], network.frames[query]
            if self._sizes[first] >= _JOINING and frames[0] != frames[1] and self._strikes[first] < _STRIKES:
                motion = network.poses[other] @ network.links["pose"][first] @ inverses(network.poses[query])
                moved = network.frames == max(frames)
                network.poses = network.poses.copy()
                network.poses[moved] = (
                    motion if frames[0] < frames[1] else inverses(motion)
                ) @ network.poses[moved]
                network.status[self._runs == first] = Status.PENDING
                joined = self._set(first, Status.ACCEPTED)
        return joined

    def _disagreements(self) -> tuple[np.ndarray, np.ndarray]:
        """For each loop, the chi squared of its run and of itself against the rest of the graph.

        Odometry counts as no better than the settings say, since its bias does not show between loops.
        """
        network = self._network
        linear = network.linearise(self._cautious)
        twists, inside = linear.elimination.solve(-linear.errors), np.flatnonzero(self._is_inside)
        errors, jacobians = np.zeros((len(self._runs), 6)), np.zeros((len(self._runs), 6, 6))
        errors[inside], jacobians[inside] = network.loop_errors(inside)
        own = np.square(errors + network.change(jacobians, twists, network.ends)).sum(axis=1)
        errors[network.used] = linear.errors[network.loop_edges]
        jacobians[network.used] = linear.jacobians[network.loop_edges]
        if len(suspects := network.used[np.argsort(-own[network.used], kind="stable")[:_SUSPECTS]]):
            rows, pairs = jacobians[suspects], network.ends[suspects]
            left = (errors[suspects] + network.change(rows, twists, pairs))[..., None]
            free = (1 + 1e-7) * np.eye(6) - network.covariances(linear, suspects, rows, np.arange(len(rows)))
            own[suspects] = np.maximum(own[suspects], (left * np.linalg.solve(free, left)).sum(axis=(1, 2)))
        # A run that is out is judged by its start, where the drift is least.
        starts = np.flatnonzero(self._is_inside & ~self._is_taken & (self._runs == np.arange(len(own))))
        members = np.concatenate([network.used, starts])
        members = members[np.argsort(self._runs[members], kind="stable")]
        runs, firsts, groups = np.unique(self._runs[members], return_index=True, return_inverse=True)
        if not len(runs):
            return np.zeros(len(own)), own
        jacobians = jacobians[members]
        errors = errors[members] + network.change(jacobians, twists, network.ends[members])

        # The test is for one offset that is common to a run, taken about its start.
        offsets, centres = jacobians.copy(), network.poses[network.ends[runs, 1], :3, 3][groups]
        offsets[:, :, 3:] += np.cross(jacobians[:, :, :3], centres[:, None])
        pulls = offsets.swapaxes(1, 2)
        forces = np.add.reduceat(pulls @ errors[..., None], firsts)
        stiffness = np.add.reduceat(pulls @ offsets, firsts)
        given = network.covariances(linear, members, pulls @ jacobians, groups)
        covariances = stiffness * (1 + 1e-7) + np.where(self._is_taken[runs, None, None], -given, given)
        squares = np.zeros(len(own))
        squares[runs] = (forces * np.linalg.solve(covariances, forces)).sum(axis=(1, 2))
        return squares[self._runs], own

    def _judge(self) -> bool:
        """Make the one kind of change that is most needed, if any."""
        status, sizes = self._network.status, self._sizes
        squares, own = self._disagreements()
        allowed = _LIMIT * sizes**1.5
        fails, is_open = squares > np.minimum(allowed, _HIGHEST_LIMIT), self._open_runs()
        if not self._trial and (fails & (sizes >= _CHALLENGING)).any():
            strained = np.unique(self._runs[self._is_inside & (sizes >= _KIDNAPPED) & (squares > _STRAINED)])
            if any(map(self._cut_loose, strained[::-1])):
                return True
        if (failing := np.unique(self._runs[fails & self._is_taken])).size:
            worst = failing[np.argsort(-(squares / allowed)[failing], kind="stable")]
            return self._take_out(np.isin(self._runs, worst[: 1 if self._trial else 1 + len(worst) // 4]))
        self._trial = None
        used = self._network.used
        if len(stray := used[own[used] > max(_LIMIT, 0.7 * own[used].max(initial=0))]):
            self._strikes[stray] += 1
            return self._set(stray, Status.HELD_BACK)
        if (passing := is_open & ~fails).any():
            return self._take_in(passing & (4 * sizes > sizes[passing].max()))
        cleared = self._is_taken & (status == Status.HELD_BACK) & (own < _LIMIT) & (self._strikes < _STRIKES)
        if cleared.any():
            return self._take_in(cleared)
        status[is_open] = Status.HELD_BACK
        smallest = sizes[self._is_taken].min(initial=sizes.max(initial=0))
        due = is_open & (sizes >= np.maximum(_CHALLENGING, 2 * self.tried)) & (sizes > smallest)
        if due.any():
            members = self._runs == self._runs[np.argmax(sizes * due)]
            self.tried[members] = sizes[members]
            self._trial = _Trial(members, self._network.poses, status.copy())
            return self._take_in(members)
        return False

    def _take_out(self, members: np.ndarray) -> bool:
        network, trial, counts = self._network, self._trial, self._network.links["count"]
        if trial:
            lost = (trial.status == Status.ACCEPTED) & (members | (network.status != Status.ACCEPTED))
            if (members & trial.members).any() or counts[lost].sum() >= counts[trial.members].sum():
                network.poses, network.status, self._trial = trial.poses, trial.status, None
                return self._set(trial.members, Status.HELD_BACK)
        self._strikes[members] += 1
        return self._set(members, Status.HELD_BACK)

    def _cut_loose(self, run: int) -> bool:
        """Blame the odometry where the view broke off, if all that contradicts the run lies beyond that."""
        network, members = self._network, self._runs == run
        others, queries = network.ends[members].T
        accepted = network.ends[(network.status == Status.ACCEPTED) & ~members]
        on_track = network.tracks == network.tracks[queries[0]]
        held = np.concatenate([accepted.ravel(), others])
        held, breaks = held[on_track[held]], np.flatnonzero(on_track & (network.nodes["view_broke"] == 1))
        before, after = held.max(initial=-1), held.min(initial=len(on_track))
        cuts = [
            *breaks[(before < breaks) & (breaks <= queries.min())][-1:],
            *breaks[(queries.max() < breaks) & (breaks <= after)][:1],
        ]
        if not cuts or not len(held) or network.cuts[cuts[0]]:
            return False
        network.cuts[cuts[0]] = True
        return self._set(members, Status.PENDING)
