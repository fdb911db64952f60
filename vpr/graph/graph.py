"""`PoseGraph`: the places of a map in one frame."""

import math
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from vpr.config.graph import GraphSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.errors import VprError
from vpr.geometry import as_numbers, as_pose
from vpr.graph.earth import Georeference
from vpr.graph.estimate import Estimate
from vpr.graph.odometry import stated_noise
from vpr.graph.records import LINK, NO_ODOMETRY, NODE, Status, find, take
from vpr.graph.solution import Placement, Snapshot, Solution, solutions
from vpr.graph.structure import Structure, node_fields, together
from vpr.graph.twists import alignment
from vpr.graph.worker import Worker
from vpr.matching.constraint import Edge

FIRST_VISITOR = 1 << 40  # The keys of keyframes that are no places begin here.
_URGENT = 0.2  # Metres of correction.
_FIXES_BETWEEN_SOLVES = 10
_UNMOVED = 1e-5  # A pose that has changed less is not saved again.


class Link(NamedTuple):
    key: int
    other: int
    edge: Edge  # The body of `key` in the body of `other`.
    accepted: bool  # Otherwise it is held back, or has not been judged yet.


class PoseGraph:
    """Any thread may call any method.

    `solution` follows new loops from another thread, so it depends on timing. `settled` changes only with
    `settle`, and does not.
    """

    def __init__(self, database: PlaceDatabase, settings: GraphSettings) -> None:
        self._database, self._lock, self._settings = database, database.lock, settings
        self.stated_noise = stated_noise(settings)
        self._structure, self._worker = Structure(database, self.stated_noise), Worker(self._improve)
        self._settling, self._fixes, self._visitors = threading.RLock(), 0, 0
        self._tails: dict[tuple[float, float], Placement] = {}
        rows = database.graph_rows()
        with self._lock:
            is_new = self._structure.load(*rows)
            snapshot = self._structure.snapshot()()
            self._adopt(self._solve(snapshot, optimise=False))
            database.before_removal = self._structure.forget
        is_stale = (
            np.isnan(snapshot.nodes["pose"]).any() or (snapshot.links["status"] == Status.PENDING).any()
        )
        self._changes, self._settled_changes = int(is_new or is_stale), 0
        self.settle()

    def __len__(self) -> int:
        return len(self._structure.nodes)

    @property
    def notes(self) -> list[str]:
        if len(self) <= self._settings.max_vertices or not self._settings.max_vertices:
            return []
        return [f"the graph has {len(self)} vertices; raise graph.max_vertices to optimise it"]

    def add_keyframe(self, place: Place, starts: bool = False, view_broke: bool = False) -> np.void:
        """The newest place, whose pose `starts` a new odometry frame or not. Return its node.

        In a read-only map the keyframe only visits: it gets a key, and moves nothing but other visitors.
        """
        with self._lock:
            if self._database.read_only:
                starts, place = (
                    starts or not self._visitors,
                    replace(place, key=FIRST_VISITOR + self._visitors),
                )
                self._visitors += 1
            node = self._structure.add_node(place, starts, view_broke)
            if (track := (node["recording"], node["track"])) not in self._tails:
                self._tails[track] = Placement(np.eye(4), place.key)
            self._changes += 1
            self._fixes += place.gps is not None
            if place.gps and self._fixes % _FIXES_BETWEEN_SOLVES == 0:
                self._ask(urgently=False)
            return node

    def add_loop(
        self, place: Place | int, match: Place | int, pose: ArrayLike, information: ArrayLike
    ) -> bool:
        """The body at `place` in the body at `match`. False if either has no pose, or has been evicted."""
        keys = [end.key if isinstance(end, Place) else int(end) for end in (place, match)]
        edge = Estimate(as_pose(pose), inverse_of(information, "the loop's information"))
        with self._lock:
            here, there = map(self.placement, keys)
            if here is None or there is None or keys[0] == keys[1]:
                return False
            self._structure.add_link(keys[0], keys[1], edge)
            self._changes += 1
            off = math.dist(here.pose[:3, 3], (there.pose @ edge.pose)[:3, 3])
            self._ask(urgently=here.frame != there.frame or off > _URGENT)
            return True

    def placement(self, key: int) -> Placement | None:
        """A keyframe that came since the last solution follows its odometry from there."""
        with self._lock:
            if (found := self.solution.placement(key)) and self._structure.nodes.slot(key) is not None:
                return found
            if (node := self._structure.node(key)) is None:
                return None
            correction, frame = self._tails[node["recording"], node["track"]]
            return Placement(correction @ node["odometry"], frame)

    def pose_of(self, place: Place) -> np.ndarray | None:
        """The place's body in its frame, which is the map's once its recording is joined."""
        found = self.placement(place.key)
        return found.pose if found else place.pose if math.isnan(place.travelled) else None

    def frame_of(self, place: Place) -> str | None:
        """The recording that gives its frame to all that the place is joined with."""
        found = self.placement(place.key)
        return found and self.frame_name(found.frame)

    def frame_name(self, frame: int) -> str:
        with self._lock:
            row, node = self.solution.row(frame), self._structure.node(frame)
            node = node if row is None else self.solution.snapshot.nodes[row]
            return "" if node is None else self._database.recordings[int(node["recording"])]

    @property
    def first_frame(self) -> int | None:
        """The map's own: that of its oldest keyframe."""
        with self._lock:
            nodes = self._structure.nodes
            found = self.placement(int(nodes.records[nodes.alive.argmax()]["key"])) if len(nodes) else None
            return found and found.frame

    def georeference(self, place: Place | None = None) -> Georeference | None:
        """Of the map's frame, or of the place's. None until GPS fixes lie far enough apart."""
        found = self.placement(place.key) if place else None
        frame = found.frame if found else None if place else self.first_frame
        return None if frame is None else self.solution.georeference(frame)

    def links(self) -> list[Link]:
        """As of the last solution."""
        solution = self.solution
        links, accepted = solution.snapshot.links, (solution.status == Status.ACCEPTED).tolist()
        edges = map(Edge, links["pose"], np.linalg.inv(links["covariance"]))
        return list(
            map(Link, *(links[end].astype(int).tolist() for end in ("key", "other")), edges, accepted)
        )

    def set_poses(self, poses: Mapping[Place, ArrayLike]) -> None:
        """Fix these places at a host's own poses, which from now on define the map's frame. Others follow."""
        if self._database.read_only:
            raise VprError(f"{self._database.path} is open read-only; open it for writing to set its poses")
        if not all(isinstance(place, Place) for place in poses):
            raise VprError(
                "set_poses takes a dict from places to poses; use result.place, or detector.database"
            )
        given = {place.key: (place, as_pose(pose)) for place, pose in poses.items()}
        with self._settling:
            self.settle()
            with self._lock:
                if present := [given[key] for key in sorted(given) if key in self._database]:
                    self._pin([place for place, _ in present], np.array([pose for _, pose in present]))
            self.settle()

    def _pin(self, places: list[Place], poses: np.ndarray) -> None:
        structure, number = self._structure, self._database.recording_number
        missing = [place for place in places if structure.node(place.key) is None]
        made = np.array(
            [node_fields(replace(p, pose=None), number(p.recording), NO_ODOMETRY, 0) for p in missing], NODE
        )
        nodes = together(structure.nodes.living(), made)
        rows, solved = (
            find(nodes["key"], np.array([p.key for p in places])),
            find(self.settled.keys, nodes["key"]),
        )
        frames = np.append(self.settled.frames, -1)[solved]
        for frame in set(frames[rows].tolist()) - {-1}:
            inside, among = frames == frame, frames[rows] == frame
            nodes["pose"][inside] = (
                alignment(nodes["pose"][rows[among]], poses[among]) @ nodes["pose"][inside]
            )
        # Another map's host has another frame, so a merged map must be able to tell their groups apart.
        group = next(iter(nodes["group"][nodes["group"] > 0]), 1 + xxh3_64_intdigest(poses.tobytes()) % 2**39)
        nodes["pose"][rows], nodes["group"][rows] = poses, group
        self._begin_again(nodes, structure.links.living())

    def absorb(self, other: "PoseGraph", keys: Mapping[int, int], names: Mapping[str, str]) -> None:
        """Take in the graph of a map whose places were copied here, under these keys and recordings."""
        nodes, links = (part.copy() for part in other.settled.snapshot[:2])
        for records, end in ((nodes, "key"), (links, "key"), (links, "other")):
            records[end] = [keys.get(key, -1) for key in records[end].astype(int).tolist()]
        numbers = [self._database.recording_number(names[name]) for name in other._database.recordings]
        nodes["recording"], nodes["pose"] = (
            np.take(numbers, nodes["recording"].astype(int)),
            other.settled.poses,
        )
        links["status"], nodes = other.settled.status, take(nodes, nodes["key"] >= 0)
        with self._settling, self._lock:
            structure = self._structure
            self._begin_again(
                together(structure.nodes.living(), nodes), together(structure.links.living(), links)
            )

    def forget_evicted(self) -> None:
        """After `absorb`, if not all the places had room."""
        with self._lock:
            for key in self._structure.nodes.living()["key"].astype(int).tolist():
                if key not in self._database:
                    self._structure.forget(key)
                    self._changes += 1

    def _begin_again(self, nodes: np.ndarray, links: np.ndarray) -> None:
        self._structure.replace(nodes, links)
        for node in nodes:
            self._structure.store_node(node)
        for link in links:
            self._structure.store_link(link)
        self._adopt(self._solve(self._structure.snapshot()(), optimise=False))
        self._changes += 1

    def settle(self) -> Solution:
        """Optimise thoroughly, now, and save the result with the map."""
        with self._settling:
            with self._lock:
                changes, copy = self._changes, self._structure.snapshot()
            if changes != self._settled_changes:
                snapshot = copy()
                if self._visitors:  # Each frame of the map becomes one rigid group.
                    rows = find(self.settled.keys, snapshot.nodes["key"])
                    own = (rows >= 0) & (snapshot.nodes["key"] < FIRST_VISITOR)
                    snapshot.nodes["group"][own] = 1 + self.settled.frames[rows[own]]
                solution = self._solve(snapshot, len(snapshot.nodes) <= self._settings.max_vertices)
                self._save(solution)
                self._settled_changes = changes
            return self.settled

    def _solve(self, snapshot: Snapshot, optimise: bool) -> Solution:
        (solution,) = deque(solutions(snapshot, self.stated_noise, optimise=optimise), maxlen=1)
        assert solution
        return solution

    def _save(self, solution: Solution) -> None:
        structure, (before, links, serials) = self._structure, solution.snapshot
        moved = ~(np.abs(solution.poses - before["pose"]).max(axis=(1, 2), initial=0) < _UNMOVED)
        with self._lock:
            nodes, slots = structure.nodes.records, find(structure.nodes.records["key"], solution.keys)
            rows = np.flatnonzero(moved & (slots >= 0))
            nodes["pose"][slots[rows]] = solution.poses[rows]
            nodes["noise"][slots[rows]] = solution.noise[before["recording"][rows].astype(int)]
            changed = solution.keys[rows]
            for cut in before[np.isin(solution.keys, solution.cuts)]:
                later = (nodes["recording"] == cut["recording"]) & (nodes["key"] >= cut["key"])
                nodes["track"][later & (nodes["track"] != NO_ODOMETRY)] += 1
                structure.newest[int(cut["recording"])]["track"] += 1
                changed = np.union1d(changed, nodes["key"][later])
            slots = find(structure.links.snapshot()[1], serials)
            rows = np.flatnonzero((slots >= 0) & (solution.status != links["status"]))
            structure.links.records["status"][slots[rows]] = solution.status[rows]
            structure.links.records["inflation"][slots[rows]] = solution.inflation
            if len(solution.cuts):  # The tracks have new numbers.
                solution = self._solve(structure.snapshot()(), optimise=False)
            self._adopt(solution)
        if self._database.path and not self._database.read_only:
            self._store(changed, serials[rows])

    def _store(self, keys: np.ndarray, serials: np.ndarray) -> None:
        """Links go last: a pending one tells the next opening that a crash came in between."""
        structure = self._structure
        for key in keys.tolist():
            with self._lock:
                if (node := structure.node(key)) is not None:
                    structure.store_node(node)
        for serial in serials.tolist():
            with self._lock:
                if (link := structure.link(serial)) is not None:
                    structure.store_link(link)

    def _adopt(self, solution: Solution) -> None:
        self.settled = solution
        self._publish(solution)

    def _publish(self, solution: Solution) -> None:
        self.solution = solution
        self._tails |= solution.tails

    def _ask(self, urgently: bool) -> None:
        if not self._database.read_only and len(self) <= self._settings.max_vertices:
            self._worker.ask(urgently)

    def _improve(self) -> None:
        with self._lock:
            settled, start, copy = self.settled, self.solution, self._structure.snapshot()
        for solution in solutions(copy(), self.stated_noise, start):
            with self._lock:
                if self._worker.stopped or self.settled is not settled:
                    return self._worker.ask(urgently=False)
                if solution:
                    self._publish(solution)

    def warm_up(self) -> None:
        """Compile or load every kernel now."""
        places = [Place(key, "", pose=as_pose([key, 0, 0]), key=key) for key in range(3)]
        nodes = np.array([node_fields(place, 0, 0, place.key) for place in places], NODE)
        links = np.array([(2, 0, Status.PENDING, 1, 1, places[2].pose, np.eye(6))], LINK)
        self._solve(Snapshot(nodes, links, np.arange(1)), optimise=True)

    def close(self) -> None:
        """Call it before the database is closed."""
        was_open = not self._worker.stopped
        self._worker.stop()
        if was_open and self._database.path and not self._database.read_only:
            self.settle()


def inverse_of(matrix: ArrayLike, what: str) -> np.ndarray:
    """A covariance from an information matrix, or the reverse."""
    given = as_numbers(matrix, what)
    if given.shape == (6, 6) and math.isfinite(given.sum()):
        try:
            root = np.linalg.inv(np.linalg.cholesky(given))
            return root.T @ root
        except np.linalg.LinAlgError:
            pass
    raise VprError(f"{what} is not a positive definite 6x6 matrix; give translation, then rotation")
