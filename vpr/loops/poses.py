"""The geometry of loops: what a place keeps for it, and a keyframe's pose against earlier places."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.config.metric import MetricSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.features.steerable import TURNS
from vpr.frame import Frame
from vpr.geometry import as_pose, camera_matrix
from vpr.loops.points import CALIBRATION, FEATURES, MappedView, MappedViews
from vpr.loops.warming import expect_poses
from vpr.matching import hand_eye
from vpr.matching.bundle import PosedView
from vpr.matching.constraint import Constraint, Finding, Measurement
from vpr.matching.depths import has_range
from vpr.matching.descriptors import Matches
from vpr.matching.features import Features, near
from vpr.matching.growing import grown, seeds
from vpr.matching.observer import Observation, Observer, find_features
from vpr.matching.solver import PLENTY, PoseEstimate, PoseSolver, matched
from vpr.matching.stored import pack_features
from vpr.matching.views import SMALLEST_SIDE, is_too_small

_REVISED = 256  # Of a camera's last places, when more becomes known of its calibration.
_HELPERS = 3
_LOOSEST = 0.06  # Radians of drift, beyond which a helper's pose says nothing of the place's.
_SHARP = 0.5  # Of the limits on a pose: within this, more points would hardly improve it.


class Poses:
    """For each keyframe: `observe`, `measure` at will, add the place with its `attachments`, and `keep`.

    A frame that was not the last observed is taken on its own, and any thread may pass one.
    """

    def __init__(self, database: PlaceDatabase, settings: MetricSettings) -> None:
        self._database, self.settings = database, settings
        self.solver, self.mapped = PoseSolver(settings), MappedViews(database)
        self.observers: dict[str, Observer] = defaultdict(lambda: Observer(settings))
        self._last: tuple[Frame, Observation] | None = None
        self._kept: dict[str, tuple[object, bytes, deque[int]]] = {}
        self._met = False  # Whether the last keyframe has met a place with features.
        self._counts: Counter[str] = Counter()  # Loops by cause, whatever the figures in it ...
        self._causes: dict[str, str] = {}  # ... and its latest wording.

    @property
    def notes(self) -> list[str]:
        counts = ((count, self._causes[kind]) for kind, count in self._counts.most_common())
        lines = [f"{count} {'loop has' if count == 1 else 'loops have'} {cause}." for count, cause in counts]
        checks = ((name and f"{name}: ", observer.check) for name, observer in self.observers.items())
        return [name + note for name, check in checks for note in check.notes] + lines

    def prepare(self, frame: Frame) -> Features | None:
        """The work that any thread may do ahead of `observe`."""
        if self._unusable(frame):
            return None
        expect_poses()
        return find_features(frame)

    def observe(self, frame: Frame, prepared: Features | None = None) -> None:
        flat, self._met = self.prepare(frame) if prepared is None else prepared, False
        self._last = None if flat is None else (frame, self.observers[frame.sensor].observe(frame, flat))

    def observation(self, frame: Frame) -> Observation | None:
        if (last := self._last) and last[0] is frame:
            return last[1]
        if (flat := self.prepare(frame)) is None:
            return None
        return Observer(self.settings).observe(replace(frame, pose=None), flat)

    def measure(self, frame: Frame, place: Place, *others: Place, roll: float | None = None) -> Measurement:
        """The frame against `place`. Its neighbours and `others` help if it alone is not enough.

        `roll`, if roughly known, is the degrees anticlockwise that turn the frame to look as the place does.
        """
        seen = self.observation(frame)
        self._met = self._met or bool(seen and self.mapped.read(place, None))
        return self.measure_seen(frame, seen, place, others, roll or 0.0) if seen else Measurement()

    def measure_seen(
        self, frame: Frame, seen: Observation, place: Place, others: Sequence[Place] = (), roll: float = 0.0
    ) -> Measurement:
        query, mapped = seen.features, self.mapped.read(place, seen.calibration.mount)
        if query is None or mapped is None:
            return Measurement()
        matches = matched(query, mapped.features, round(roll / 360 * TURNS))
        if matches.distinct < PLENTY and not seeds(query, mapped.features, matches):
            return Measurement()
        findings, constraint = set(), None
        for located in self._attempts(frame, seen, mapped, matches, others):
            # Each attempt knows more than the last, so it may overrule it.
            constraint = located.constraints[0] if located.constraints else None
            findings.add(located.finding)
            if located.vagueness < _SHARP or located.finding is Finding.CONTRADICTED:
                break
        if constraint:
            return Measurement(Finding.CONFIRMED, self.mounted(frame, seen, mapped, constraint))
        finding, constraint = self.solver.without_scale(query, mapped.features, matches)
        if Finding.CONFIRMED in findings:
            finding = Finding.CONFIRMED
        return Measurement(finding, None if query.points >= self.settings.min_inliers else constraint)

    def _attempts(
        self, frame: Frame, seen: Observation, mapped: MappedView, matches: Matches, others: Sequence[Place]
    ) -> Iterator[PoseEstimate]:
        """At a metric pose, each with more points than the last."""
        query, least = seen.features, self.settings.min_inliers
        assert query is not None
        is_ranged = query.points >= least or mapped.has_range
        if is_ranged:
            yield self.solver.locate(query, [PosedView(mapped.features)], [matches])
        elif matches.distinct >= PLENTY:
            yield self.solver.locate(
                query, [PosedView(self.mapped.with_points(mapped, quick=True))], [matches]
            )
        place = self.mapped.with_points(mapped, quick=False)
        if np.count_nonzero(near(place.table[matches.theirs])) < least and not has_range(frame):
            query = seen.triangulated(frame.pose) or query
        if not is_ranged:
            yield self.solver.locate(query, [PosedView(place)], [matches])
        views, found = [PosedView(place)], [matches]
        adjacent = (one for later in (False, True) for one in islice(self.mapped.outwards(mapped, later), 1))
        helpers = self.mapped.beside(mapped, {one.key: one for one in chain(adjacent, others)}.values())
        for helper, neighbour in islice(helpers, 0 if mapped.calibration.mount is None else _HELPERS):
            if neighbour.sigmas()[1] > _LOOSEST:
                continue
            if seeds(query, helper.features, more := matched(query, helper.features, matches.roll)):
                views.append(
                    neighbour._replace(features=self.mapped.with_points(helper, quick=False)).placed()
                )
                found.append(more)
        if query.points or any(view.features.points for view in views):
            yield self.solver.persist(query, views, found)

    def mounted(
        self, frame: Frame, seen: Observation, mapped: MappedView, constraint: Constraint
    ) -> Constraint:
        assert frame.camera
        own, theirs = seen.calibration.mount, mapped.calibration.mount
        is_same = own is not None and theirs is not None and np.abs(own - theirs).max() < 1e-3
        if is_same and mapped.calibration.confirmed:
            return constraint.mounted(own, theirs)  # The map has confirmed it, and nothing refutes it.
        return constraint.mounted(
            seen.check.mount(frame.camera, constraint.pose if is_same else None), theirs
        )

    def count_loop(self, frame: Frame, constraint: Constraint | None) -> None:
        """Keep, for `notes`, why the loop lacks what it lacks."""
        if not (constraint and constraint.has_scale):
            cause = f"no metric pose: {self.objection(frame) or self._why_not(frame)}"
        elif constraint.body or frame.camera is None or frame.camera.body_from_camera is None:
            return
        elif constraint.body_from_camera is None:
            cause = f"no edge between bodies: {self.observers[frame.sensor].check.mount_objection}"
        else:
            cause = "no edge between bodies: the matched place's camera had no known mount"
        kind = re.sub(r"[-+.e]*\d[-+.e\d]*", "", cause)
        self._counts[kind] += 1
        self._causes[kind] = cause

    def attachments(self, frame: Frame) -> dict[str, bytes]:
        if (seen := self.observation(frame)) is None:
            return {}
        packed = pack_features(seen.stated, 1024 * self.settings.place_kilobytes)
        return {FEATURES: packed, CALIBRATION: seen.calibration.to_bytes()}

    def keep(self, frame: Frame, place: Place) -> None:
        """The frame has become this place. The first few are made before the calibration is confirmed."""
        if self._last is None or self._last[0] is not frame:
            return
        seen = self._last[1]
        now, trial = seen.calibration.to_bytes(), seen.check.trial
        under, before, keys = self._kept.get(frame.sensor, (None, now, deque(maxlen=_REVISED)))
        if trial is None or trial is not under:
            keys.clear()
        if now != before and keys:
            for key in keys:
                self._database.attach(key, CALIBRATION, now)
            self.mapped.forget()
        keys.append(place.key)
        self._kept[frame.sensor] = trial, now, keys

    def reset(self) -> None:
        """Later poses do not relate to earlier ones."""
        for observer in self.observers.values():
            observer.reset()

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than at the first loop."""
        expect_poses()
        noise = np.random.default_rng(0).integers(0, 256, (30, 46), np.uint8)
        wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
        matrix, step = camera_matrix(200, 200, 128, 90), as_pose([0.1, 0, 0])
        camera, left, right = (
            Camera(matrix, right=Camera(matrix), left_from_right=step),
            wall[:, :-8],
            wall[:, 8:],
        )
        frames = (
            Frame(left, right=right, camera=camera),
            Frame(right, depth=np.full(right.shape, 2.5), camera=camera),
        )
        first, second = (Observer(self.settings).observe(one, find_features(one)).stated for one in frames)
        grown(first, second, matched(first, second))
        if seen := self.solver.solve(second, first).constraint:
            hand_eye.fit([hand_eye.MotionPair(step, seen)] * 4, np.eye(4)).effect(seen.pose)

    def objection(self, frame: Frame) -> str:
        """What is wrong with the frame itself, if anything."""
        return seen.objection if (seen := self.observation(frame)) else self._unusable(frame)

    def _unusable(self, frame: Frame) -> str:
        if not self.settings.enabled:
            return "metric.enabled is false"
        if frame.camera is None:
            return "the camera has no calibration"
        return f"the images are under {SMALLEST_SIDE} pixels a side" if is_too_small(frame.image) else ""

    def _why_not(self, frame: Frame) -> str:
        seen = self.observation(frame)
        assert seen and seen.features is not None
        if not self._met:
            return "the matched place was mapped without a calibration"
        if not has_range(frame) and frame.right is not None:
            return "the right camera has no calibration, or no baseline"
        if has_range(frame) and seen.features.points < self.settings.min_inliers:
            return "too few keypoints have a depth"
        if not has_range(frame) and frame.pose is None:
            return "there is no depth, right image or odometry"
        return "too few keypoints agree on one, or it is too uncertain"
