"""The optimised poses at one moment, and working them out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vpr.graph.consensus import Consensus
from vpr.graph.earth import Georeference, survey
from vpr.graph.network import Network
from vpr.graph.records import Status, find
from vpr.graph.twists import alignment, inverses

_LEVEL = 0.2  # The mean slope.


class Placement(NamedTuple):
    pose: np.ndarray
    frame: int  # The key of the first place among those that are joined.


class Snapshot(NamedTuple):
    nodes: np.ndarray
    links: np.ndarray
    serials: np.ndarray  # Of the links.


@dataclass(frozen=True, eq=False)
class Solution:
    """It never changes, so any thread may read it."""

    snapshot: Snapshot
    keys: np.ndarray
    poses: np.ndarray
    frames: np.ndarray
    cuts: np.ndarray  # The keys of the nodes before which the odometry has proved not to hold.
    status: np.ndarray  # Of the links, as is the next.
    tried: np.ndarray
    noise: np.ndarray  # For each recording.
    inflation: float
    stride: int
    tails: dict[tuple[float, float], Placement]  # By recording and track: the odometry's frame at its end.
    _georeferences: dict[int, Georeference | None] = field(default_factory=dict)

    def row(self, key: int) -> int | None:
        row = int(self.keys.searchsorted(float(key)))
        return row if row < len(self.keys) and self.keys[row] == key else None

    def placement(self, key: int) -> Placement | None:
        row = self.row(key)
        return None if row is None else Placement(self.poses[row], int(self.frames[row]))

    @cached_property
    def _along_x(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.poses[:, 0, 3], kind="stable")
        return order, self.poses[order, :3, 3].T.copy()

    def within(self, point: np.ndarray, radius: float) -> np.ndarray:
        """The rows near a point, whatever their frame."""
        order, points = self._along_x
        slab = slice(*points[0].searchsorted([point[0] - radius, point[0] + radius]))
        return order[slab][np.square(points[:, slab] - point[:, None]).sum(axis=0) <= radius**2]

    @cached_property
    def _usual_step(self) -> tuple[float, float]:
        steps = np.diff(self.poses[:, :3, 3], axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        if not (moved := lengths > 1e-3).any():
            return 1.0, 0.0
        return float(np.median(lengths[moved])), float(np.mean(np.abs(steps[moved, 2]) / lengths[moved]))

    @property
    def spacing(self) -> float:
        """The usual distance between keyframes."""
        return self._usual_step[0]

    @property
    def is_level(self) -> bool:
        """Whether z is up, and the robot keeps to floors."""
        return self._usual_step[1] < _LEVEL

    def georeference(self, frame: int) -> Georeference | None:
        if frame not in self._georeferences:
            fixes = survey(self.snapshot.nodes, np.flatnonzero(self.frames == frame))
            self._georeferences[frame] = fixes and Georeference(fixes.origin, inverses(fixes.fit(self.poses)))
        return self._georeferences[frame]


def solutions(
    snapshot: Snapshot, stated_noise: np.ndarray, start: Solution | None = None, optimise: bool = True
) -> Iterator[Solution | None]:
    """Better and better ones, with a None now and then as a chance to stop.

    From a `start` it is quick. Without one it is thorough, and depends on the snapshot alone.
    """
    network, tried = Network(snapshot.nodes, snapshot.links, stated_noise), np.zeros(len(snapshot.links), int)
    known = np.isfinite(network.poses[:, 0, 0])
    if start:
        rows, links = find(start.keys, network.keys), find(start.snapshot.serials, snapshot.serials)
        known, old = known | (rows >= 0), links >= 0
        network.poses[rows >= 0] = start.poses[rows[rows >= 0]]
        network.status[old], tried[old] = start.status[links[old]], start.tried[links[old]]
        network.noise[: len(start.noise)] = start.noise[: len(network.noise)]
        network.inflation = start.inflation
        network.hurry(start.stride)
        network.cuts = np.isin(network.keys, start.cuts)
    network.connect()
    network.reckon(known)
    solution = _solution(snapshot, network, tried)
    if optimise and (len(snapshot.links) or network.surveys()):
        yield None
        try:
            for is_presentable in Consensus(network, tried).optimise(thorough=start is None):
                yield _solution(snapshot, network, tried) if is_presentable and start else None
            solution = _solution(snapshot, network, tried)
        except (FloatingPointError, np.linalg.LinAlgError):  # Absurd covariances: no new loop is taken in.
            pass
    status = np.where(solution.status == Status.PENDING, Status.HELD_BACK, solution.status)
    yield replace(solution, status=status) if optimise and not start else solution


def _solution(snapshot: Snapshot, network: Network, tried: np.ndarray) -> Solution:
    nodes, poses, order = snapshot.nodes, _held_in_place(network), network.order
    frames, labels = network.keys[network.frames], np.column_stack([nodes["recording"], nodes["track"]])
    ends = order[np.diff(labels[order], axis=0, append=np.nan).any(axis=1)]
    corrections = poses[ends] @ inverses(nodes["odometry"][ends])
    tails = {
        (recording, track): Placement(correction, int(frame))
        for (recording, track), correction, frame in zip(
            labels[ends].tolist(), corrections, frames[ends], strict=True
        )
    }
    poses.flags.writeable = False
    return Solution(
        *(snapshot, network.keys, poses, frames, network.keys[network.cuts], network.status.copy()),
        *(tried.copy(), network.noise.copy(), network.inflation, network.stride, tails),
    )


def _held_in_place(network: Network) -> np.ndarray:
    """Move each frame so that the host's poses stay put, or else its first track as nearly as can be."""
    nodes, poses = network.nodes, network.poses.copy()
    settled = np.isfinite(nodes["pose"][:, 0, 0])
    moved = settled & (poses != nodes["pose"]).any(axis=(1, 2))
    for frame in np.unique(network.frames[moved]):
        inside = network.frames == frame
        groups = nodes["group"][inside & (nodes["group"] > 0)]
        held = inside & (nodes["group"] == groups[0] if len(groups) else settled & (network.tracks == frame))
        if (held & moved).any():
            poses[inside] = alignment(poses[held], nodes["pose"][held]) @ poses[inside]
    return poses
