"""One robot's keyframes and loops into the map's graph, and its pose in the map out."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vpr.config import Settings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.errors import VprError
from vpr.geometry import as_pose
from vpr.graph.estimate import Estimate
from vpr.graph.graph import PoseGraph, inverse_of
from vpr.graph.solution import Placement
from vpr.graph.tracking import PoseBelief, Tracking
from vpr.loops.cues.map_pose import PosePrior, Prior, RecordingPrior
from vpr.loops.result import LOST, Candidate, Localisation, Vertex

_HINT_COVARIANCE = np.diag([1.0] * 3 + [0.3**2] * 3)
_START_COVARIANCE = 1e-8 * np.eye(6)
_JUMP_METRES, _JUMP_RATIO = 0.5, 10.0


class Localiser:
    """For each keyframe `advance`, then `update`; for any other frame, `carry`.

    Several cameras' keyframes come in rounds. Only the first of each ages the belief, or it would fade
    whenever one camera sees nothing known.
    """

    def __init__(self, graph: PoseGraph, database: PlaceDatabase, settings: Settings) -> None:
        self._graph, self._database, self._settings = graph, database, settings
        self.joins_graph = not database.read_only  # Set it to have a visit smoothed too, at a cost in memory.
        self._lost = LOST
        self._live = Tracking(graph.placement, graph.stated_noise)
        # Loops must not depend on how far the optimising thread has got, so the prior uses settled poses.
        steady = Tracking(lambda key: graph.settled.placement(key), graph.stated_noise)
        self._steady = self._live if database.read_only else steady
        self._trackings = dict.fromkeys((self._live, self._steady))
        self._solution = graph.solution
        self._prior: Prior | None = None
        self._round: list[str] = []  # Its cameras so far.
        self._hinted: RecordingPrior | None = None
        self._odometry: np.ndarray | None = None
        self._stride, self._last_loop, self._first_key = math.inf, -1, -1
        self._starts, self._broke, self._jumped, self._is_posed = True, False, False, False
        if settings.graph.start_pose or settings.graph.start_recording:
            self.hint(settings.graph.start_pose, recording=settings.graph.start_recording)

    def hint(
        self, pose: ArrayLike | None, covariance: ArrayLike | None = None, recording: str | None = None
    ) -> None:
        graph, database = self._graph, self._database
        if recording is not None and recording not in database.recordings:
            names = ", ".join(database.recordings[:20]) or "none"
            raise VprError(f"the map has no recording {recording!r:.80}; it has {names}")
        keys = graph.settled.keys.astype(int) if recording is None else database.keys_of(recording)
        belief = None
        if pose is not None:
            found = ((key, graph.settled.placement(key)) for key in map(int, keys))
            key, placement = next((pair for pair in found if pair[1]), (0, None))
            if placement is None:
                raise VprError(
                    "a pose is a hint only in a saved map that has poses; open one, or give no pose"
                )
            if covariance is not None:
                inverse_of(covariance, "the hint's covariance")
            spread = _HINT_COVARIANCE if covariance is None else np.array(covariance, float)
            belief = Estimate(as_pose(pose), spread), self._odometry, key, placement, 0
        self._hinted = None if recording is None else RecordingPrior(recording, keys)
        if belief or recording is not None:
            for tracking in self._trackings:
                tracking.begin(belief and PoseBelief(*belief))
                tracking.follow()

    def resume(self, last: Place) -> None:
        """The odometry goes on from this place of the map."""
        placement = self._graph.placement(last.key)
        self._starts = placement is None
        if placement and not self._live.belief and placement.frame == self._graph.first_frame:
            self._live.begin(
                PoseBelief(Estimate(placement.pose, _HINT_COVARIANCE), last.pose, last.key, placement, 1)
            )
        elif placement:
            self._first_key = placement.frame

    def reset(self) -> None:
        """Later poses do not relate to earlier ones."""
        self._starts, self._odometry = True, None
        for tracking in self._trackings:
            tracking.begin(None)

    def _read(self, odometry: np.ndarray | None) -> None:
        if self._solution is not self._graph.solution:
            self._solution = self._graph.solution
            for tracking in self._trackings:
                tracking.follow()
        if odometry is None:
            return
        if self._odometry is None:
            for belief in filter(None, (tracking.belief for tracking in self._trackings)):
                belief.odometry = odometry if not belief.loops else belief.odometry  # A hint came first.
        elif stride := math.dist(odometry[:3, 3].tolist(), self._odometry[:3, 3].tolist()):
            self._jumped |= stride > _JUMP_METRES + _JUMP_RATIO * self._stride
            self._stride = max(stride, 0.9 * self._stride) if self._stride < math.inf else stride
        self._odometry = odometry

    def carry(self, odometry: np.ndarray | None, is_blank: bool, sensor: str = "") -> Localisation:
        self._read(odometry)
        is_blank &= self._round[:1] in ([], [sensor])  # Another camera may well face a bare wall.
        self._broke |= is_blank
        if (belief := self._live.belief) is None or (self._jumped and not is_blank):
            return self._lost
        if odometry is None or belief.odometry is None:
            return (
                self._answer(belief.estimate)
                if not (belief.age or is_blank or self._is_posed)
                else self._lost
            )
        return self._answer(self._live.carried(belief, odometry))

    def advance(self, place: Place, was_reset: bool, view_broke: bool, sensor: str = "") -> Prior | None:
        """Return what is known, before the picture is looked at, of where this keyframe is."""
        if was_reset and not self._starts:
            hints = {each: each.belief for each in self._trackings if each.belief and not each.belief.loops}
            self.reset()
            for tracking, hint in hints.items():  # One that was given since the last keyframe still holds.
                tracking.begin(None if hint.age else hint)
        self._read(place.pose)
        self._round = [sensor] if sensor in self._round else [*self._round, sensor]
        leads = len(self._round) == 1
        self._broke, self._jumped = self._broke or (view_broke and leads) or self._jumped, False
        for tracking in self._trackings:
            if tracking.belief:
                tracking.advance(place.pose, self._broke, ages=leads)
        self._prior, belief = self._hinted, self._steady.belief
        is_placed = belief and (belief.odometry is not None or not belief.loops)
        if belief and is_placed and (self._steady.is_sure or not (belief.loops and self._hinted)):
            own = None if self._database.read_only else self._database.recording_number(place.recording)
            confidence = self._steady.confidence if belief.loops != 1 else 0.0
            self._prior = PosePrior(self._graph.settled, belief, confidence, own, self._settings.loops)
        return self._prior

    def update(self, place: Place, loop: Candidate | None) -> Localisation:
        """`place` has its key if the map kept it."""
        graph, live, broke, self._broke = self._graph, self._live, self._broke, False
        self._is_posed, edge = place.pose is not None, loop and loop.constraint and loop.constraint.body
        if not (self._is_posed or edge or live.belief):
            return self._lost
        vertex = self._add_vertex(place, broke) if self._is_posed and self.joins_graph else None
        self._starts &= not self._is_posed
        agreed = set()
        if loop and edge:
            if vertex:
                graph.add_loop(vertex.key, loop.place, *edge)
                self._last_loop = vertex.key
            there, estimate = (
                graph.placement(loop.place.key),
                Estimate(edge.pose, np.linalg.inv(edge.information)),
            )
            if there and there.frame != self._first_key:  # A recording cannot localise in itself.
                agreed = {
                    each for each in self._trackings if each.correct(loop.place.key, estimate, place.pose)
                }
        prior = self._prior if isinstance(self._prior, PosePrior) else None
        for tracking in (each for each in self._trackings if each.belief and each not in agreed):
            if loop and not edge and prior and prior.admits(loop.place):
                tracking.confirm()
            elif len(self._round) == 1:
                tracking.miss(bool(prior and prior.expects_a_match))
        if vertex and not self._database.read_only:
            self._join_own_track(vertex.key)
        belief = live.belief
        is_known = belief and (
            live in agreed
            or (belief.loops and not belief.age)
            or (self._is_posed and belief.odometry is not None)
        )
        return self._answer(belief.estimate) if belief and is_known else self._lost

    def _add_vertex(self, place: Place, broke: bool) -> Vertex:
        assert place.pose is not None
        founds = not len(self._graph)
        node = self._graph.add_keyframe(place, self._starts, broke)
        vertex = Vertex(int(node["key"]), float(node["motion"]))
        self._lost = Localisation(vertex=vertex)
        if founds and not self._database.read_only:  # The map's frame is this odometry's.
            start = Estimate(place.pose, _START_COVARIANCE)
            self._live.begin(PoseBelief(start, place.pose, vertex.key, Placement(place.pose, vertex.key), 2))
        elif self._starts:
            self._first_key = vertex.key
        return vertex

    def _join_own_track(self, key: int) -> None:
        """Between loops, the graph knows best where the keyframe is: it also has the GPS."""
        belief, keys = self._live.belief, self._solution.keys
        if not (belief and belief.age and len(keys) and self._last_loop <= keys[-1]):
            return
        here = self._graph.placement(key)
        if here and here.frame == belief.placement.frame:
            offset = here.pose[:3, 3] - belief.estimate.pose[:3, 3]
            if offset @ offset < 25 * belief.estimate.covariance[:3, :3].trace():
                belief.estimate = Estimate(here.pose, belief.estimate.covariance)
                belief.anchor, belief.placement = key, here

    def _answer(self, estimate: Estimate) -> Localisation:
        assert self._live.belief
        frame = self._graph.frame_name(self._live.belief.placement.frame)
        state: Literal["localised", "tentative"] = "localised" if self._live.is_sure else "tentative"
        return Localisation(state, estimate.pose.copy(), estimate.covariance.copy(), frame, self._lost.vertex)
