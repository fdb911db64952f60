"""`LoopDetector`: frames in, loop closures out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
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
from vpr.encoding.encoder import Encoder
from vpr.errors import VprError
from vpr.frame import Camera, Frame, FrameId
from vpr.geometry import GpsFix
from vpr.graph.graph import PoseGraph
from vpr.loops.cues.network import PICTURE, Cascade, make_picture, second_encoder
from vpr.loops.decision import LoopOutcome
from vpr.loops.keyframes import LONGEST_STEP, Keyframe, Step, glimpse
from vpr.loops.localiser import Localiser
from vpr.loops.locate import Locator
from vpr.loops.odometer import Odometer
from vpr.loops.panorama.cutting import cut, takes_views
from vpr.loops.panorama.merging import between_cameras, lacks_pose, merged, ranked
from vpr.loops.panorama.surroundings import Surroundings
from vpr.loops.place_cache import NOTES, PlaceCache, PlaceNotes
from vpr.loops.poses import Poses
from vpr.loops.query import Query
from vpr.loops.recognition import Recogniser
from vpr.loops.result import Candidate, GateReason, Result
from vpr.loops.sensor import Prepared, Sensor
from vpr.loops.views import UPRIGHT, twist
from vpr.loops.warming import expect_frames
from vpr.matching.alignment import Matcher

Views = list[tuple[Frame, Prepared]]  # Of a panorama.

MAX_SENSORS = 32
_SAVE_EVERY = 100  # Keyframes between copies of the running state, which a crash may set back that far.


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
        expect_frames()
        self.encoder = stored or Encoder(settings.encoder)
        self.settings = settings.model_copy(update={"encoder": self.encoder.settings})
        second = second_encoder(settings.encoder.network, self.encoder) if settings.loops.cascade else None
        self.database = PlaceDatabase(settings.database, self.encoder, map_path, read_only=read_only)
        self.cascade = Cascade(self.database, second) if second else None
        with ExitStack() as undo:
            undo.callback(self.database.close)
            self.graph = PoseGraph(self.database, settings.graph)
            self._cut = partial(cut, fisheyes=takes_views(self.database))
            self._begin(recording, owns_database=True)
            undo.pop_all()

    def another(self, recording: str | None = None) -> "LoopDetector":
        """A detector for a further robot, in this one's map. Call them in turn, and close this one last."""
        other = copy(self)
        vars(other).pop("recording", None)
        other._begin(recording, owns_database=False)
        return other

    def _begin(self, recording: str | None, owns_database: bool) -> None:
        """Set all that is not shared with `another`."""
        settings, self._owns_database = self.settings, owns_database
        self._recording_name, self._cache = recording, PlaceCache(self.database)
        self.poses = Poses(self.database, settings.metric)
        self.locator = Locator(self.database, settings.loops, self.poses, self.graph.pose_of)
        self.localiser = Localiser(self.graph, self.database, settings)
        self._sensors: dict[str, Sensor] = {}
        self._surroundings = defaultdict[str, Surroundings](Surroundings)
        self._twists: Counter[int] = Counter()
        self._recogniser = Recogniser(self.database, settings.loops, self._sensors, self.poses, self.cascade)
        self._frames = self._keyframes = 0
        self._progress, self._odometer = 0.0, Odometer()
        resumes = recording in self.database.recordings and not self.database.read_only
        self._resumed = self.database.last(self.recording) if resumes else None
        if last := self._resumed:
            self._progress, self._odometer = last.progress, Odometer(self._cache.recall(last))
            self._frames = last.id + 1 if isinstance(last.id, int) else 0
            self.localiser.resume(last)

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
        own = [note for sensor in self._sensors.values() for note in sensor.notes]
        return own + self.poses.notes + self.graph.notes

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
        sensor: str | None = None,
        points: ArrayLike | None = None,
    ) -> Result:
        """Look for a loop, then keep the frame as a place if it shows a new view. See docs/api.md."""
        frame = Frame(image, stamp, id, pose, gps, depth, right, camera, "", sensor or "", points)  # type: ignore[arg-type]
        return self.process_frame(frame)

    def prepare(self, frame: Frame) -> Prepared | Views:
        """Do ahead of time all that can be, for `process_frame`."""
        return [(view, self._prepare(view)) for view in self._cut(frame)] or self._prepare(frame)

    def _prepare(self, frame: Frame) -> Prepared:
        prepared = replace(self._encode(frame), features=self.poses.prepare(frame))
        return prepared if self.database.read_only else replace(prepared, attachments=self._pictures(frame))

    def process_frame(self, frame: Frame, prepared: Prepared | Views | None = None) -> Result:
        prepared = (
            prepared or [(view, self._encode(view)) for view in self._cut(frame)] or self._encode(frame)
        )
        views = prepared if isinstance(prepared, list) else [(frame, prepared)]
        sensors = [self._sensor(view.sensor) for view, _ in views]
        frame_id = self._frames if frame.id is None else frame.id
        self._frames += 1
        if frame.camera and frame.camera.model == "equirectangular":
            self._surroundings[frame.sensor].hold(frame, self._progress, [one.recency for one in sensors])
        results: list[Result] = []
        for sensor, (view, made) in zip(sensors, views, strict=True):
            results.append(self._process(sensor, view, frame_id, made, lacks_pose(results)))
        return merged([view for view, _ in views], results)

    def _process(
        self, sensor: Sensor, frame: Frame, frame_id: FrameId, prepared: Prepared, measures: bool
    ) -> Result:
        """One camera's frame, or one view of a panorama. `measures`: a loop is to get a relative pose."""
        carry = partial(self.localiser.carry, frame.pose, sensor=sensor.name)
        if prepared.description.blank:
            reason = "blank: under 1% of the image has edges above its noise"
            return Result(frame_id, frame.stamp, "blank", reason, localisation=carry(True))
        answer = partial(Result, frame_id, frame.stamp, vector=prepared.description.vector)

        keyframe = sensor.keyframe(prepared)
        if isinstance(keyframe, GateReason):
            return answer(keyframe.gate, str(keyframe), localisation=carry(False))
        prepared, step = keyframe
        query = self._advance(sensor, frame, frame_id, prepared, step)
        asked = query if measures else replace(query, frame=replace(frame, camera=None))

        weighing = self._recogniser.recognise(sensor, asked, prepared)  # Propose, measure, weigh.
        if weighing:
            weighing.commit()  # Filter.
            verdict, candidates, best = weighing.decide(self.settings.loops.threshold)
        else:
            verdict, candidates, best = LoopOutcome(sensor.recency.explain(query.place))
        if loop := next(iter(candidates), None):
            sensor.views.prove()
        if loop and measures:
            self.poses.count_loop(frame, loop.constraint)
        sensor.agreement = loop.agreement if loop else 0.0

        place = None if self.database.read_only else self._keep(query, prepared, loop)
        cached = self._cache.remember(place or query.place, query.notes, prepared.keyframe.landmarks)
        sensor.recency.add(cached, sensor.proposer.compared(query))
        reset, where = self._odometer.was_reset, self.localiser.update(place or query.place, loop)
        return answer(
            verdict.gate,
            str(verdict),
            loop,
            candidates,
            best,
            place,
            odometry_reset=reset,
            localisation=where,
        )

    def hint(
        self,
        pose: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
        *,
        recording: str | None = None,
    ) -> None:
        """Say roughly where in the map the body is now, or on which recording's ground."""
        self.localiser.hint(pose, covariance, recording)

    def attachments(self, frame: Frame, pictures: dict[str, bytes] | None = None) -> dict[str, bytes]:
        """All that a place keeps of its frame, beside the description."""
        return (pictures or self._pictures(frame)) | self.poses.attachments(frame)

    def _pictures(self, frame: Frame) -> dict[str, bytes]:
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
        views = self._cut(frame)
        found = [one for view in views or [frame] for one in self._located(view, top)]
        return ranked(found)[:top] if views else found

    def _located(self, view: Frame, top: int) -> Iterator[Candidate]:
        for one in self.locator.locate(view, top):
            sensor = PlaceNotes.from_bytes(self.database.attachment(one.place.key, NOTES)).sensor
            yield between_cameras(replace(one, sensor=sensor), view)

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than on the first frames."""
        noise = np.random.default_rng(0).integers(0, 256, (4, 30, 40), np.uint8)
        images = noise.repeat(8, axis=1).repeat(8, axis=2)
        with PlaceDatabase(self.settings.database, self.encoder) as scratch:
            loops = self.settings.loops.model_copy(update={"recent_progress": 0.0})
            sensor = Sensor("", scratch, PlaceCache(scratch), loops, Counter())
            recogniser = Recogniser(scratch, loops, {"": sensor}, Poses(scratch, self.settings.metric), None)
            for index, image in enumerate(images):
                prepared, place = self._prepare(Frame(image)), Place(index, "warm-up")
                scratch.add(place, prepared.description)
                sensor.keyframe(prepared)
                seen = prepared.description.vector, prepared.matcher
                query = Query(Frame(image), place, PlaceNotes(), 1.0, UPRIGHT, *seen)
                recogniser.recognise(sensor, query, prepared)
        self.database.search(prepared.description.vector, 1)
        if self.cascade:
            self.cascade.landmarks(make_picture(image), 0.0)
        scan.warm_up()
        self.graph.warm_up()
        if self.settings.metric.enabled:
            self.poses.warm_up()

    def reset(self) -> None:
        """Forget the sequences being followed and distrust earlier poses. The map keeps every place."""
        for sensor in self._sensors.values():
            sensor.reset()
        self._odometer.lose()
        self.localiser.reset()
        self.poses.reset()

    def close(self) -> None:
        try:
            if self._keyframes:
                self._keyframes = 0
                self._save()
            if self._owns_database:
                self.graph.close()
        finally:
            if self._owns_database:
                self.database.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sensor(self, name: str) -> Sensor:
        if name not in self._sensors:
            if len(self._sensors) == MAX_SENSORS:
                raise VprError(
                    f"a detector takes {MAX_SENSORS} cameras; give each one name, for all its frames"
                )
            self._sensors[name] = Sensor(name, self.database, self._cache, self.settings.loops, self._twists)
            if self._resumed:
                self._sensors[name].resume(self._resumed)
        return self._sensors[name]

    def _encode(self, frame: Frame) -> Prepared:
        working = self.encoder.source.working_image(frame.image)
        description = self.encoder.with_landmarks(self.encoder.describe_working([working])[0], frame.image)
        matcher = Matcher(description.landmarks)
        keyframe = Keyframe(matcher.landmarks.thinned(), glimpse(working), frame.pose)
        return Prepared(description, matcher, keyframe, working)

    def _advance(self, sensor: Sensor, frame: Frame, id: FrameId, prepared: Prepared, moved: Step) -> Query:
        """Move the body on to a keyframe. Its progress is that of whichever camera has seen most change."""
        step, before = moved.progress, self._progress if sensor.progress is None else sensor.progress
        self._progress = sensor.progress = max(self._progress, before + step)
        travelled, notes = self._odometer.advance(frame.pose, frame.gps, continuous=step < LONGEST_STEP)
        place = Place(
            id, self.recording, frame.stamp, frame.pose, frame.gps, frame.name, travelled, self._progress
        )
        for other in self._sensors.values():
            other.recency.advance(place, moved.slide if other is sensor else 0)
        if self._odometer.was_reset:
            self.poses.reset()
        self.poses.observe(frame, prepared.features)
        sensor.views.advance(step, twist(frame.pose, frame.camera))
        prior = self.localiser.advance(place, self._odometer.was_reset, step >= LONGEST_STEP, sensor.name)
        seen = prepared.description.vector, prepared.matcher
        notes = replace(notes, sensor=sensor.name, slide=(moved.slide.real, moved.slide.imag))
        return Query(frame, place, notes, step, UPRIGHT, *seen, prior)

    def _keep(self, query: Query, prepared: Prepared, loop: Candidate | None) -> Place:
        description = replace(prepared.description, landmarks=prepared.keyframe.landmarks)
        attachments = self.attachments(query.frame, prepared.attachments) | {NOTES: query.notes.to_bytes()}
        place = self.database.add(query.place, description, attachments, loop.place.key if loop else None)
        self.poses.keep(query.frame, place)
        self._keyframes += 1
        if self._keyframes % _SAVE_EVERY == 0:
            self._save()
        return place

    def _save(self) -> None:
        for sensor in self._sensors.values():
            sensor.save()
