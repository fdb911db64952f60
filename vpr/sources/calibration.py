"""Which calibration a frame gets, of those in the settings, in a file and in the recording."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from vpr.camera import Camera
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import as_pose, camera_matrix, invert
from vpr.sources.calibration_files import FileCamera, read_calibration
from vpr.sources.camera_info import CameraInfo, Note, stereo_pose
from vpr.sources.registration import Registration
from vpr.sources.topic_names import is_rectified, namespace, same_topic


class Calibration:
    """What the settings say about the camera. It beats what the recording says."""

    def __init__(
        self, settings: SourceSettings, note: Note = lambda _: None, rig: Sequence[str] = ()
    ) -> None:
        """`rig` are the image topics of all the cameras in use, if there are several."""
        self.settings, self.note, self._rig = settings, note, rig
        self.file = read_calibration(settings.calibration) if settings.calibration else None
        self.cameras = self.file.cameras if self.file else []
        if settings.panorama:
            if settings.intrinsics or self.file:
                raise VprError("a panorama needs no calibration; unset source.panorama, or the intrinsics")
            self.cameras = [FileCamera(CameraInfo(Camera.panorama(2, 1)))]  # It is fitted to each image.
        elif settings.intrinsics and self.file:
            note("source.intrinsics is not used, because source.calibration is set.")
        elif settings.intrinsics:
            self.cameras = [FileCamera(CameraInfo(Camera(camera_matrix(*settings.intrinsics))))]
        self.rectified = False
        self.camera: FileCamera | None = None
        self.right: FileCamera | None = None
        if self.cameras:
            self.camera, self.right = self._with_partner(self.cameras[0])
        self._mount = as_pose(settings.body_from_camera) if settings.body_from_camera else None
        # What a recording states once for all its frames.
        self.depth_scale = settings.depth_scale
        self.registration: Registration | None = None
        self.left_from_right: np.ndarray | None = None

    def choose(self, topic: str, present: Collection[str] = ()) -> None:
        """Take the file's camera for this image topic. `present` are the recording's other images."""
        self.rectified = is_rectified(topic)
        named = [camera for camera in self.cameras if camera.topic]
        if self._rig:
            self._choose_in_rig(topic)
        if self._rig or not named:
            return
        topics = ", ".join(camera.topic for camera in named)
        camera = _on_topic(named, topic)
        if camera is None and any(_on_topic(named, other) for other in present):
            self.note(f"source.calibration is not used: it is for {topics}, which is another camera.")
        elif camera and self.rectified and not is_rectified(camera.topic):
            self.note(f"source.calibration is not used: it is for {camera.topic}, and {topic} is rectified.")
        else:
            if camera is None and len(self.cameras) > 1:
                self.note(f"source.calibration is for {topics}; the first is taken to be {topic}.")
            self.camera, self.right = self._with_partner(camera or self.cameras[0])
            if unused := [one.topic for one in named if one is not self.camera and one is not self.right]:
                self.note(f"Of source.calibration, {', '.join(unused)} is not used; see source.image_topic.")
            return
        self.camera = self.right = None

    def _choose_in_rig(self, topic: str) -> None:
        camera, first = self._in_rig(topic), self._in_rig(self._rig[0])
        if self.file and camera is None:
            self.note(f"source.calibration has no camera for {topic}.")
        self.camera, self.right = self._with_partner(camera) if camera else (None, None)
        if self._mount is not None and topic != self._rig[0]:  # The setting is the first camera's.
            ends = [
                one.first_from_camera for one in (first, camera) if one and one.first_from_camera is not None
            ]
            self._mount = self._mount @ invert(ends[0]) @ ends[1] if len(ends) == 2 else None

    def _in_rig(self, topic: str) -> FileCamera | None:
        """By its topic, or in order if the file names none of the rig's."""
        if not self.file:
            return next(iter(self.cameras), None)
        if not any(_on_topic(self.cameras, one) for one in self._rig):
            return next(iter(self.cameras[self._rig.index(topic) :]), None)
        camera = _on_topic(self.cameras, topic)
        return camera if camera and is_rectified(camera.topic) >= is_rectified(topic) else None

    def topics(self) -> list[str]:
        """Those that the file names, but for the second camera of each stereo pair."""
        leading: list[FileCamera] = []
        for camera in self.cameras:
            if camera.topic and not any(self._with_partner(one)[1] is camera for one in leading):
                leading.append(camera)
        return [camera.topic for camera in leading]

    def _with_partner(self, camera: FileCamera) -> tuple[FileCamera, FileCamera | None]:
        """The partner is the camera on the right topic, else the nearest that looks the same way."""
        taken = [camera, *map(self._in_rig, self._rig)]
        others = [other for other in self.cameras if not any(other is one for one in taken)]
        if self.settings.right_topic and (named := _on_topic(others, self.settings.right_topic)):
            return camera, named
        poses = [(self._pose_of(camera, other), other) for other in others]
        beside = [
            (np.linalg.norm(pose[:3, 3]), other)
            for pose, other in poses
            if pose is not None and pose[2, 2] > 0.8
        ]
        unplaced = next((other for pose, other in poses if pose is None), None)  # tf may know where it is.
        return camera, min(beside, key=lambda pair: pair[0])[1] if beside else unplaced

    def _pose_of(self, left: FileCamera, right: FileCamera) -> np.ndarray | None:
        if left.first_from_camera is None or right.first_from_camera is None:
            return stereo_pose(left.info, right.info, self.rectified)
        return invert(left.first_from_camera) @ right.first_from_camera

    def apply(self, frame: Frame) -> Frame:
        camera = self.camera_for(frame.image, frame.right, frame.camera)
        return frame if camera is frame.camera else replace(frame, camera=camera)

    def camera_for(
        self,
        image: np.ndarray,
        right: np.ndarray | None,
        own: Camera | None,
        body_from_camera: np.ndarray | None = None,
        left_from_right: np.ndarray | None = None,
    ) -> Camera | None:
        """`own` is the recording's camera, and the two poses are tf's."""
        camera = self._fitted(self.camera, image) if self.camera else own
        if camera is None:
            return None
        if self.camera and own:
            given = "calibration" if self.file else "panorama" if self.settings.panorama else "intrinsics"
            self.note(f"source.{given} replaces the recording's own intrinsics.")
            camera = replace(
                camera, right=own.right, left_from_right=own.left_from_right, other_scale=own.other_scale
            )
        if self.camera and self.right and right is None:
            self.note("Frames without a right image do not use the second camera of source.calibration.")
        elif self.camera and self.right and right is not None:
            pose = _first(self._pose_of(self.camera, self.right), camera.left_from_right, left_from_right)
            camera = replace(
                camera, right=self._fitted(self.right, right), left_from_right=pose, other_scale=None
            )
        in_file = self.camera.mount if self.camera else None
        if (
            in_file is not None
            and body_from_camera is not None
            and np.abs(in_file - body_from_camera).max() > 0.01
        ):
            self.note(
                "The camera's pose in source.calibration is not used: tf gives it for the odometry's body."
            )
        mount = _first(self._mount, body_from_camera, in_file, own.body_from_camera if own else None)
        return camera if mount is camera.body_from_camera else replace(camera, body_from_camera=mount)

    def _fitted(self, camera: FileCamera, image: np.ndarray) -> Camera:
        try:
            return camera.info.fitted(image.shape, self.rectified, self.note)
        except VprError as error:
            raise VprError(f"source.calibration does not fit: {error}; calibrate at that size") from error


def _on_topic(cameras: list[FileCamera], topic: str) -> FileCamera | None:
    exact = [camera for camera in cameras if same_topic(camera.topic, topic)]
    beside = [camera for camera in cameras if camera.topic and namespace(camera.topic) == namespace(topic)]
    return next(iter(exact + beside), None)


def _first(*poses: np.ndarray | None) -> np.ndarray | None:
    return next((pose for pose in poses if pose is not None), None)
