"""Fitting the loop weights through the filter itself, so that they suit sequences."""

from dataclasses import replace

import numba
import numpy as np
from loops.streams import HARMLESS, RIGHT, Stream
from loops.traces import Trace
from scipy.optimize import minimize

from vpr.encoding.loop_weights import Dynamics, LoopWeights
from vpr.loops import filter as bayes
from vpr.loops.cues.appearance import FEATURES, weight_matrix

FALSE_COST = 80.0  # Of a false loop, in missed ones ...
TWIN_COST = 10.0  # ... and of one between twin floors, which no picture can always avoid.
_PAINTED = 0.3  # What a revisit counts for under made-up conditions.
_LEVELLING = 0.6  # An environment's weight is its size to the power of one less this.
_SHRINKAGE = 4e-4
_USUAL_DYNAMICS = np.array([-7, 5, 3, 9, 3, -0.4, 0.7, -2, -1, 0])  # The last five as logs.
_NEVER = -30.0


@numba.njit
def _replay(dynamics, ratios, addresses, steps, verdicts):
    """For each keyframe, the highest posterior among its false, harmless and right candidates."""
    highest = np.full((3, len(steps)), _NEVER)
    earlier, odds, lent = addresses[0, :0], np.empty(0), np.zeros(addresses.shape[1])
    for row in range(len(steps)):
        count = (verdicts[row] >= 0).sum()
        here = addresses[row, :count]
        _, posterior, odds = bayes.update(dynamics, earlier, odds, here, ratios[row], lent, steps[row])
        earlier = here
        for column in range(count):
            kind = (verdicts[row, column] >= HARMLESS) + (verdicts[row, column] >= RIGHT)
            highest[kind, row] = max(highest[kind, row], posterior[column])
    return highest


def _softplus(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


class Problem:
    """`start` names the features of each ratio. Its numbers are only where the search begins."""

    def __init__(self, streams: list[Stream], traces: list[Trace], start: LoopWeights) -> None:
        self._features, self._steps = (
            np.concatenate([getattr(t, n) for t in traces]) for n in ("features", "steps")
        )
        self._addresses = np.concatenate([trace.addresses + 1e5 * n for n, trace in enumerate(traces)])
        self._verdicts = np.concatenate([t.verdicts(s) for s, t in zip(streams, traces, strict=True)])
        environments, self._twins, plain = (
            np.repeat([getattr(s, name) for s in streams], [len(t.steps) for t in traces])
            for name in ("environment", "has_twins", "is_plain")
        )
        wanted = np.concatenate([s.revisits[t.queries] for s, t in zip(streams, traces, strict=True)])
        self._misses = wanted * (self._verdicts >= RIGHT).any(axis=1) * np.where(plain, 1, _PAINTED)
        self._errors = np.ones(len(wanted))
        for environment in set(environments):
            rows = environments == environment
            for weights in (self._misses, self._errors):
                weights[rows] /= max(weights[rows].sum(), 1) ** _LEVELLING
        self._misses /= self._misses.sum()
        self._errors *= np.where(self._twins, TWIN_COST, FALSE_COST) / self._errors.sum()

        # The search runs on standardised features.
        mean, spread = self._features[:, 0].mean(axis=0), self._features[:, 0].std(axis=0)
        spread[spread < 1e-9] = 1
        self._scaling = np.diag(1 / spread)
        self._scaling[0, 1:] = -mean[1:] / spread[1:]
        self._start = start
        self._named = self._free = np.array(
            [[name in part for part in (start.unrelated, start.look_alike)] for name in FEATURES]
        )

    @property
    def _shrinkage(self) -> np.ndarray:
        return _SHRINKAGE * np.r_[np.where(np.nonzero(self._free)[0], 1, 0.1), [0.3] * 10]

    def _first_numbers(self) -> np.ndarray:
        dynamics = np.r_[self._start.dynamics[:5], np.log(self._start.dynamics[5:])] - _USUAL_DYNAMICS
        return np.r_[np.linalg.solve(self._scaling, weight_matrix(self._start))[self._free], dynamics]

    def _matrix(self, numbers: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self._free.shape)
        matrix[self._free] = numbers
        return self._scaling @ matrix

    def _unpack(self, numbers: np.ndarray) -> tuple[np.ndarray, Dynamics]:
        dynamics = numbers[-10:] + _USUAL_DYNAMICS
        return self._matrix(numbers[:-10]), Dynamics(*dynamics[:5], *np.exp(dynamics[5:]))

    def _loss(self, numbers: np.ndarray) -> float:
        matrix, dynamics = self._unpack(numbers)
        ratios = (self._features.reshape(-1, len(matrix)) @ matrix).reshape(len(self._steps), -1, 2)
        false, harmless, right = _replay(dynamics, ratios, self._addresses, self._steps, self._verdicts)
        # Some revisits are hopeless and some twins perfect, so those costs level off.
        missed = np.log1p(_softplus(-right) + 0.1 * _softplus(3 * (harmless - right)))
        wrong = _softplus(false - _softplus(np.maximum(right, harmless)))
        wrong = np.where(self._twins, np.log1p(2 * wrong) / 2, wrong)
        return float(self._misses @ missed + self._errors @ wrong + self._shrinkage @ numbers**2)

    def solve(self) -> LoopWeights:
        options = {"maxiter": 400, "maxcor": 40, "ftol": 1e-6, "eps": 1e-6}
        best = minimize(self._loss, self._first_numbers(), method="L-BFGS-B", options=options)
        matrix, found = self._unpack(best.x)
        unrelated, look_alike = (
            {name: round(weight, 3) for name, weight, used in zip(FEATURES, *columns, strict=True) if used}
            for columns in zip(matrix.T.tolist(), self._named.T, strict=True)
        )
        rounded = Dynamics(*np.round(found, 3).tolist())
        return replace(self._start, unrelated=unrelated, look_alike=look_alike, dynamics=rounded)


class NetworkProblem(Problem):
    """A network's features, beside the dense weights in `start`, which stay as they are."""

    def __init__(self, streams: list[Stream], traces: list[Trace], start: LoopWeights) -> None:
        added = dict.fromkeys((name for name in FEATURES if name.startswith("network")), 0.0)
        start = replace(start, unrelated=added | start.unrelated, look_alike=added | start.look_alike)
        super().__init__(streams, traces, start)
        self._free = self._named & np.isin(FEATURES, [*added, "bias"])[:, None]
        self._dense = weight_matrix(start)

    @property
    def _shrinkage(self) -> np.ndarray:
        return 4 * super()._shrinkage[:-10]

    def _first_numbers(self) -> np.ndarray:
        return np.zeros(self._free.sum())

    def _unpack(self, numbers: np.ndarray) -> tuple[np.ndarray, Dynamics]:
        return self._dense + self._matrix(numbers), self._start.dynamics
