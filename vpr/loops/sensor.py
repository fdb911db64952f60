"""What the detector keeps for each of the body's cameras."""

import json
import warnings
from collections import Counter, deque
from dataclasses import dataclass, replace
from itertools import islice, takewhile

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.vectors import unpack
from vpr.encoding.description import Description
from vpr.loops.ego_mask import EgoMask
from vpr.loops.filter import Filter
from vpr.loops.keyframes import LONGEST_STEP, Keyframe, Step, step_from
from vpr.loops.place_cache import PlaceCache
from vpr.loops.proposal import Proposer
from vpr.loops.query import Query
from vpr.loops.recency import MAX_RECENT, Recency
from vpr.loops.result import GateReason
from vpr.loops.views import UPRIGHT, View, ViewSearch, describe_view
from vpr.matching.alignment import Matcher
from vpr.matching.features import Features

INTERLEAVED = (
    'The frames alternate between cameras. Give each its own name, as in process(..., sensor="rear").'
)
_PARKED, _PASSER_BY = 8, 24.0  # Frames of one view, and the progress that what hides it may then cause.
_MOST_INTERLEAVED = 4  # Cameras that can be noticed in one stream ...
_ALTERNATIONS = 12  # ... once so many keyframes have followed an earlier one and not the last.
_FOLLOWS = 0.3  # The agreement that shows this.


@dataclass(frozen=True, eq=False, slots=True)
class Prepared:
    """The work on a frame that does not depend on earlier frames."""

    description: Description
    matcher: Matcher
    keyframe: Keyframe
    working: np.ndarray  # The image as the encoder sees it.
    attachments: dict[str, bytes] | None = None  # Otherwise made only if the frame becomes a place.
    features: Features | None = None  # Otherwise found only if it is a keyframe.


class Sensor:
    def __init__(
        self,
        name: str,
        database: PlaceDatabase,
        cache: PlaceCache,
        settings: LoopSettings,
        twists: Counter[int],
    ) -> None:
        self.name, self._database, self._cache, self._settings = name, database, cache, settings
        self._encoder = database.encoder
        mean, seen = map(database.load_state, self._state_keys[:2])
        self.proposer, self.mask = Proposer(database, cache, mean, json.loads(seen or "0")), EgoMask()
        self.recency, self.views = Recency(settings), ViewSearch(settings, twists)
        self.filter = Filter(database.encoder.loop_weights.dynamics)
        self.progress: float | None = None  # The body's, at this camera's last keyframe.
        self.agreement = 0.0  # That of the last keyframe's loop, if it had one.
        self._keyframes: deque[Keyframe] = deque(maxlen=_MOST_INTERLEAVED)
        self._parked: Keyframe | None = None
        self._standing, self._since_parked = 0, 0.0
        self._alternations, self._is_interleaved = 0.0, False

    @property
    def _state_keys(self) -> list[str]:
        return [f"{key} {self.name}".strip() for key in ("mean", "mean count", "ego mask")]

    def save(self) -> None:
        states = self.proposer.mean.astype("<f4").tobytes(), b"%d" % self.proposer.seen, self.mask.to_bytes()
        for key, state in zip(self._state_keys, states, strict=True):
            self._database.save_state(key, state)

    def resume(self, last: Place) -> None:
        """Take up a recording where it stopped."""
        self.mask = EgoMask(self._database.load_state(self._state_keys[2]))
        newest = islice(self._database.newest(last.recording), MAX_RECENT)
        for place in reversed(list(takewhile(lambda place: self.recency.may_hide(place, last), newest))):
            cached = self._cache.recall(place)
            is_own = cached.notes.sensor == self.name
            self.recency.advance(place, complex(*cached.notes.slide) if is_own else 0)
            if is_own:
                self.recency.add(cached, unpack(self.proposer.packed([place]))[0])
                self.progress = place.progress
                if cached.landmarks is not None:
                    self._keyframes.append(Keyframe(cached.landmarks, None, place.pose))

    def reset(self) -> None:
        self.filter.clear()
        self.agreement = 0.0

    @property
    def notes(self) -> list[str]:
        camera, notes = f"the camera {self.name!r}" if self.name else "the camera", []
        if self.mask.share >= 0.01:
            notes.append(f"{self.mask.share:.0%} of the picture travels with {camera}, and was left out.")
        if self._is_interleaved:
            notes.append(INTERLEAVED)
        return notes

    def keyframe(self, prepared: Prepared) -> tuple[Prepared, Step] | GateReason:
        """The frame without what travels with the camera, and its step; or why it is no keyframe."""
        whole = prepared.matcher.landmarks
        if (hidden := self.mask.find(whole)) is not None:
            matcher = Matcher(whole.without(hidden))
        else:
            matcher = prepared.matcher
        step: Step | GateReason = Step()
        if self._keyframes:
            step = step_from(self._keyframes[-1], prepared.keyframe, matcher, self._settings)
        if isinstance(step, Step) and self._parked and self._since_parked < _PASSER_BY:
            # Whatever crossed the view has gone, and the robot is where it was.
            again = step_from(self._parked, prepared.keyframe, matcher, self._settings)
            if isinstance(again, GateReason):
                self._keyframes.append(self._parked)
                step = again
        if isinstance(step, GateReason):
            self._standing += 1
            if self._standing >= _PARKED:
                self._parked, self._since_parked = self._keyframes[-1], 0.0
            return step
        self._standing, self._since_parked = 0, self._since_parked + step.progress
        if hidden is not None:
            description = self._encoder.describe_part(prepared.working, hidden, prepared.description)
            matcher = Matcher(description.landmarks)
            keyframe = replace(prepared.keyframe, landmarks=matcher.landmarks.thinned())
            prepared = replace(prepared, description=description, matcher=matcher, keyframe=keyframe)
        self.mask.learn(whole, hidden, step.progress)
        self._watch_for_interleaving(matcher, step.progress)
        self._keyframes.append(prepared.keyframe)
        self.proposer.adapt(prepared.description)
        return prepared, step

    def seen_as(self, view: View, upright: Query, prepared: Prepared, on_trial: bool = False) -> Query:
        """`on_trial` spares a network's pass, and so keeps its upright vector."""
        if view == UPRIGHT:
            return upright
        description = describe_view(self._encoder, prepared.working, prepared.description, view, on_trial)
        return replace(upright, view=view, vector=description.vector, matcher=Matcher(description.landmarks))

    def _watch_for_interleaving(self, matcher: Matcher, step: float) -> None:
        if self._is_interleaved or step < 0.8 * LONGEST_STEP:
            self._alternations = 0
            return
        earlier = list(self._keyframes)[:-1]
        follows = any(matcher.align(keyframe.landmarks).agreement > _FOLLOWS for keyframe in earlier[::-1])
        self._alternations = self._alternations + 1 if follows else max(0, self._alternations - 1)
        if self._alternations >= _ALTERNATIONS:
            self._is_interleaved = True
            warnings.warn(INTERLEAVED, stacklevel=5)
