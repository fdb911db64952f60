"""The geometry of loops: what a place keeps for it, and a keyframe's pose against earlier places."""

from dataclasses import replace

import numpy as np

from vpr.config.metric import MetricSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.frame import Frame
from vpr.matching.constraint import Constraint, Finding, Measurement
from vpr.matching.estimator import MetricEstimator

_VIEW, _MOUNT = "metric", "mount"  # The attachments' names.


class Poses:
    """For each keyframe: `observe`, `measure` at will, add the place with its `attachments`, and `keep`."""

    def __init__(self, database: PlaceDatabase, settings: MetricSettings) -> None:
        self._database, self._estimator = database, MetricEstimator(settings)

    @property
    def notes(self) -> list[str]:
        return self._estimator.notes

    def prepare(self, frame: Frame) -> None:
        """Any thread may do this ahead of `observe`, which is then quicker."""

    def observe(self, frame: Frame) -> None:
        self._estimator.observe(frame)

    def measure(self, frame: Frame, place: Place, *others: Place, roll: float | None = None) -> Measurement:
        """The frame against `place`. `others` may show the same scene, and help if it alone is not enough.

        `roll`, if roughly known, is the degrees anticlockwise that turn the frame to look as the place does.
        """
        packed = frame.camera and self._database.attachment(place.key, _VIEW)
        if not packed or (constraint := self._estimator.estimate(frame, packed)) is None:
            return Measurement()
        mount = self.mount_of(place, constraint.body_from_camera)
        return Measurement(Finding.CONFIRMED, replace(constraint, place_mount=mount))

    def mount_of(self, place: Place, assumed: np.ndarray | None) -> np.ndarray | None:
        """Older maps do not state their camera's mount."""
        stored = self._database.attachment(place.key, _MOUNT)
        if stored is None:
            return assumed
        return np.frombuffer(stored, "<f8").reshape(4, 4) if stored else None

    def count_loop(self, frame: Frame, constraint: Constraint | None) -> None:
        self._estimator.count_loop(frame, constraint)

    def attachments(self, frame: Frame) -> dict[str, bytes]:
        if frame.camera is None or not (packed := self._estimator.pack(frame)):
            return {}
        check = self._estimator.check
        if (mount := check.mount(frame.camera)) is None and not check.mount_contradicted:
            mount = frame.camera.body_from_camera
        return {_VIEW: packed, _MOUNT: b"" if mount is None else mount.astype("<f8").tobytes()}

    def keep(self, frame: Frame, place: Place) -> None:
        """The frame has become this place."""

    def reset(self) -> None:
        """Later poses do not relate to earlier ones."""

    def warm_up(self) -> None:
        self._estimator.warm_up()
