"""A bounded tf tree."""

import math
from dataclasses import dataclass

import numpy as np

from vpr.geometry import as_pose, invert
from vpr.sources.messages import PoseVector
from vpr.sources.timeline import Timeline, blend_poses, bracket

MAX_FRAMES = 1024


def pose_at(poses: Timeline[PoseVector], stamp: float, max_gap: float, tolerance: float) -> np.ndarray | None:
    found = bracket(poses.stamps, stamp, max_gap, tolerance)
    if found is None:
        return None
    return blend_poses(as_pose(poses.values[found[0]]), as_pose(poses.values[found[1]]), found[2])


@dataclass(slots=True)
class _Edge:
    parent: str
    poses: Timeline[PoseVector]
    static: bool
    moved: bool = False


class TransformTree:
    def __init__(self, max_gap: float, tolerance: float) -> None:
        self._max_gap, self._tolerance = max_gap, tolerance
        self._edges: dict[str, _Edge] = {}  # By child, least recently updated first.

    def add(self, parent: str, child: str, stamp: float, pose: PoseVector, static: bool) -> None:
        if parent == child or not parent or not child:
            return
        edge = self._edges.pop(child, None)
        if edge is None or edge.parent != parent or edge.static or static:
            edge = _Edge(parent, Timeline(1024), static)
        edge.moved |= bool(edge.poses.values) and edge.poses.values[-1] != pose
        if stamp < edge.poses.latest - self._max_gap:  # The clock restarted.
            edge.poses.drop()
        edge.poses.add(stamp, pose)
        self._edges[child] = edge
        if len(self._edges) > MAX_FRAMES:  # Detectors name a frame after each object that they see.
            del self._edges[min(self._edges, key=lambda name: self._edges[name].static)]

    def timelines(self) -> list[Timeline[PoseVector]]:
        return [edge.poses for edge in self._edges.values() if not edge.static]

    def frames(self) -> list[str]:
        return sorted({*self._edges, *(edge.parent for edge in self._edges.values())})

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        chain = [frame]
        while (edge := self._edges.get(chain[-1])) and edge.parent not in chain:
            chain.append(edge.parent)
        return chain

    def _paths(self, parent: str, child: str) -> tuple[list[_Edge], list[_Edge]] | None:
        """The edges from each frame up to their common ancestor."""
        up, down = self.ancestry(parent), self.ancestry(child)
        common = next((frame for frame in down if frame in up), None)
        if common is None:
            return None
        first, second = ([self._edges[name] for name in chain[: chain.index(common)]] for chain in (up, down))
        return first, second

    def latest(self, parent: str, child: str) -> float:
        """The last stamp for which every edge between two frames has reported."""
        paths = self._paths(parent, child)
        if paths is None:
            return -math.inf
        return min((edge.poses.latest for edge in paths[0] + paths[1] if not edge.static), default=math.inf)

    def lookup(self, parent: str, child: str, stamp: float, mounted: bool = False) -> np.ndarray | None:
        """The child's pose in the parent. If `mounted`, an edge that never moved holds at any time."""
        paths = self._paths(parent, child)
        if paths is None:
            return None
        ends = []
        for path in paths:
            pose = np.eye(4)
            for edge in path:
                if edge.static or (mounted and not edge.moved and edge.poses.values):
                    step: np.ndarray | None = as_pose(edge.poses.values[-1])
                else:
                    step = pose_at(edge.poses, stamp, self._max_gap, self._tolerance)
                if step is None:
                    return None
                pose = step @ pose
            ends.append(pose)
        return invert(ends[0]) @ ends[1]
