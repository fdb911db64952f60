"""`LoopDetector`: frames in, loop closures out."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vpr.config import Settings, checked_settings, load_settings
from vpr.database import scan
from vpr.database.mapfile import stored_encoder
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.thumbnail import THUMBNAIL, make_thumbnail
from vpr.encoding.description import Description
from vpr.encoding.encoder import Encoder
from vpr.frame import Camera, Frame, FrameId
from vpr.geometry import GpsFix
from vpr.loops.cascade import PICTURE, Cascade, make_picture, second_encoder
from vpr.loops.geotags import Odometer
from vpr.loops.locate import Locator
from vpr.loops.memory import NOTES, Memory, Notes
from vpr.loops.motion import LONGEST_STEP, Keyframe, glimpse, step_from
from vpr.loops.poses import Poses
from vpr.loops.result import Candidate, Result, Verdict
from vpr.loops.tracker import Query, Tracker
from vpr.matching.alignment import Matcher

_SAVE_EVERY = 100  # Keyframes between copies of the running state, which a crash may set back that far.


@dataclass(frozen=True, eq=False, slots=True)
class Prepared:
    """The work on a frame that does not depend on earlier frames."""

    description: Description
    matcher: Matcher
    keyframe: Keyframe
    working: np.ndarray  # The image as the encoder sees it.
    attachments: dict[str, bytes] | None = None  # Otherwise made only if the frame becomes a place.


class LoopDetector:
    """Call it from one thread at a time; only `prepare` and `locate` may run on several at once."""

    def __init__(
        self,
        settings: Settings | None = None,
        map_path: Path | str | None = None,
        *,
        read_only: bool = False,
        recording: str | None = None,
    ) -> None:
        settings = Settings() if settings is None else checked_settings(settings)
        # A map brings its own encoder, unless the caller has asked for a particular one.
        stored = (
            stored_encoder(Path(map_path)) if map_path and not settings.encoder.model_fields_set else None
        )
        self.encoder = stored or Encoder(settings.encoder)
        self.settings = settings.model_copy(update={"encoder": self.encoder.settings})
        second = second_encoder(settings.encoder.network, self.encoder) if settings.loops.cascade else None
        self.database = PlaceDatabase(settings.database, self.encoder, map_path, read_only=read_only)
        self.cascade = Cascade(self.database, second, settings.loops.threshold) if second else None
        self._begin(recording, owns_database=True)

    def another(self, recording: str | None = None) -> "LoopDetector":
        """A detector for a further robot, in this one's map. Call them in turn, and close this one last."""
        other = copy(self)
        vars(other).pop("recording", None)
        other._begin(recording, owns_database=False)
        return other

    def _begin(self, recording: str | None, owns_database: bool) -> None:
        """Set all that is not shared with `another`."""
        settings, self._owns_database = self.settings, owns_database
        self._recording_name, self._memory = recording, Memory(self.database)
        self._tracker = Tracker(self.database, self._memory, settings.loops, self.cascade)
        self.poses = Poses(self.database, settings.metric)
        self._locator = Locator(self.database, settings.loops, self.poses)
        self._frames = self._keyframes = 0
        self._progress, self._odometer = 0.0, Odometer()
        self._last: Keyframe | None = None
        if recording in self.database.recordings and not self.database.read_only:
            self._resume()

    @classmethod
    def from_preset(
        cls,
        name: str = "fast",
        overrides: Mapping[str, Any] | None = None,
        *,
        map_path: Path | str | None = None,
        read_only: bool = False,
        recording: str | None = None,
    ) -> "LoopDetector":
        return cls(
            load_settings(name, overrides=overrides), map_path, read_only=read_only, recording=recording
        )

    @cached_property
    def recording(self) -> str:
        """The name under which new places are kept."""
        return self.database.begin_recording(self._recording_name)

    @property
    def notes(self) -> list[str]:
        """What a user should know about the frames so far, a line each."""
        return self.poses.notes

    def process(
        self,
        image: np.ndarray,
        stamp: float | None = None,
        *,
        id: FrameId | None = None,
        pose: ArrayLike | None = None,
        gps: GpsFix | ArrayLike | None = None,
        depth: np.ndarray | None = None,
        right: np.ndarray | None = None,
        camera: Camera | ArrayLike | None = None,
    ) -> Result:
        """Look for a loop, then keep the frame as a place if it shows a new view. See docs/api.md."""
        return self.process_frame(Frame(image, stamp, id, pose, gps, depth, right, camera))  # type: ignore[arg-type]

    def prepare(self, frame: Frame) -> Prepared:
        """Do ahead of time all that can be, for `process_frame`."""
        prepared = self._encode(frame)
        self.poses.prepare(frame)
        return prepared if self.database.read_only else replace(prepared, attachments=self.attachments(frame))

    def process_frame(self, frame: Frame, prepared: Prepared | None = None) -> Result:
        prepared = prepared or self._encode(frame)
        description, matcher, keyframe = prepared.description, prepared.matcher, prepared.keyframe
        frame_id = self._frames if frame.id is None else frame.id
        self._frames += 1
        answer = partial(Result, frame_id, frame.stamp)
        if description.blank:
            return answer("blank", "blank: under 1% of the image has edges above its noise")
        step = step_from(self._last, keyframe, matcher, self.settings.loops) if self._last else LONGEST_STEP
        if isinstance(step, Verdict):
            return answer(step.gate, str(step), vector=description.vector)

        self.poses.observe(frame)
        self._last, self._progress = keyframe, self._progress + step
        travelled, notes = self._odometer.advance(frame.pose, frame.gps, continuous=step < LONGEST_STEP)
        geotags = frame.stamp, frame.pose, frame.gps
        place = Place(frame_id, self.recording, *geotags, frame.name, travelled, self._progress)
        rolled = partial(self._describe, frame.image, prepared.working)
        measure = cache(lambda earlier: self.poses.measure(frame, earlier).constraint)
        decision = self._tracker.decide(
            Query(frame, place, notes, step, description, matcher, rolled, measure)
        )
        if decision.revisited:
            notes = notes.revisiting(decision.revisited, self.recording)
        verdict, candidates = decision.verdict, decision.candidates
        loop = candidates[0] if candidates else None
        if loop:
            self.poses.count_loop(frame, loop.constraint)
        kept = None if self.database.read_only else self._keep(frame, prepared, place, notes, loop)
        return answer(verdict.gate, str(verdict), loop, candidates, decision.best, kept, description.vector)

    def attachments(self, frame: Frame) -> dict[str, bytes]:
        """The pictures that a place keeps."""
        attachments = {THUMBNAIL: make_thumbnail(frame.image)}
        if self.cascade:
            attachments[PICTURE] = make_picture(frame.image)
        return attachments

    def locate(
        self,
        image: np.ndarray,
        top: int = 5,
        gps: GpsFix | ArrayLike | None = None,
        *,
        camera: Camera | ArrayLike | None = None,
    ) -> list[Candidate]:
        """The places most like a single image, best first. Nothing is added; only poses are verified."""
        frame = Frame(image, gps=gps, camera=camera)  # type: ignore[arg-type]
        description = self._describe(image, self.encoder.source.working_image(image))
        return self._locator.locate(frame, description, top)

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than on the first frames."""
        noise = np.random.default_rng(0).integers(0, 256, (4, 30, 40), np.uint8)
        with PlaceDatabase(self.settings.database, self.encoder) as scratch:
            for index, image in enumerate(noise.repeat(8, axis=1).repeat(8, axis=2)):
                prepared = self.prepare(Frame(image))
                scratch.add(Place(index, "warm-up"), prepared.description)
                scratch.search(prepared.description.vector, 1)
                prepared.matcher.align(scratch.landmarks(index))
        self.database.search(prepared.description.vector, 1)
        if self.cascade:
            self.cascade.landmarks(make_picture(image), 0.0)
        scan.warm_up()
        if self.settings.metric.enabled:
            self.poses.warm_up()

    def reset(self) -> None:
        """Forget the sequences being followed and distrust earlier poses. The map keeps every place."""
        self._tracker.reset()
        self._odometer.lose()
        self.poses.reset()

    def close(self) -> None:
        try:
            if self._keyframes:
                self._keyframes = 0
                self._tracker.save()
        finally:
            if self._owns_database:
                self.database.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _encode(self, frame: Frame) -> Prepared:
        working = self.encoder.source.working_image(frame.image)
        description = self._describe(frame.image, working)
        matcher = Matcher(description.landmarks)
        keyframe = Keyframe(matcher.landmarks.thinned(), glimpse(working), frame.pose)
        return Prepared(description, matcher, keyframe, working)

    def _describe(self, image: np.ndarray, working: np.ndarray, roll: float = 0.0) -> Description:
        return self.encoder.with_landmarks(self.encoder.describe_working([working], roll)[0], image, roll)

    def _keep(
        self, frame: Frame, prepared: Prepared, place: Place, notes: Notes, loop: Candidate | None
    ) -> Place:
        description = replace(prepared.description, landmarks=prepared.keyframe.landmarks)
        attachments = (prepared.attachments or self.attachments(frame)) | {NOTES: notes.to_bytes()}
        attachments |= self.poses.attachments(frame)
        place = self.database.add(place, description, attachments, loop.place.key if loop else None)
        self.poses.keep(frame, place)
        self._tracker.recency.add(self._memory.remember(place, notes, description.landmarks))
        self._keyframes += 1
        if self._keyframes % _SAVE_EVERY == 0:
            self._tracker.save()
        return place

    def _resume(self) -> None:
        """Take up a recording where it stopped."""
        if (last := self.database.last(self.recording)) is None:
            return
        remembered = self._memory.recall(last)
        self._progress, self._odometer = last.progress, Odometer(remembered)
        self._frames = last.id + 1 if isinstance(last.id, int) else 0
        if remembered.landmarks is not None:
            self._last = Keyframe(remembered.landmarks, None, last.pose)
        self._tracker.recency.resume(self.database.newest(self.recording), self._memory)
