"""How a recording is read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat

from vpr.config.section import Section


def _joined(value: object) -> object:
    return ",".join(str(entry or "") for entry in value) if isinstance(value, list | tuple) else value


_Topics = Annotated[str | None, BeforeValidator(_joined)]  # One for each camera of a rig.


def _topic(what: str) -> Any:
    return Field(default=None, description=f"Topic of {what}. Unset: chosen from a bag; `none`: not used.")


class SourceSettings(Section):
    rate: float | None = Field(
        default=None,
        ge=0.001,
        le=10_000,
        description="Frames a second. A stamped recording is thinned to it; other images are stamped at it.",
    )
    recursive: bool = Field(default=False, description="Read the images in a folder's subfolders too.")
    geotags: Path | None = Field(
        default=None,
        description="A GPX track, a drone's SRT file, or a CSV of positions by image name or by time.",
    )
    start_time: str | float | None = Field(
        default=None,
        description="When the first frame was taken: a date, or Unix time. Unset: a video's own.",
    )
    time_offset: float | None = Field(
        default=None,
        description="Seconds added to a frame's time to look it up in a file of geotags or poses.",
    )
    images: Path | None = Field(default=None, description="The folder of a COLMAP model's images.")
    calibration: Path | None = Field(
        default=None, description="The camera's YAML file from ROS, OpenCV, EuRoC, Kalibr, VINS or ORB-SLAM."
    )
    intrinsics: tuple[PositiveFloat, PositiveFloat, float, float] | None = Field(
        default=None,
        description="[fx, fy, cx, cy] in pixels, for an undistorted camera without a calibration file.",
    )
    panorama: bool = Field(
        default=False,
        description="The images are equirectangular, all the way round. That is their calibration.",
    )
    body_from_camera: tuple[float, float, float, float, float, float, float] | None = Field(
        default=None,
        description="[x, y, z, qx, qy, qz, qw], metres: the optical frame in the frame of the poses.",
    )
    depth_scale: float | None = Field(
        default=None,
        gt=0,
        le=1e6,
        description="Depth values in a metre. Unset: 1000 in a bag, 5000 in a TUM folder, 1 for floats.",
    )
    image_topic: _Topics = Field(
        default=None,
        description="Topic of the camera; several with commas, or `all` in a bag. Unset: chosen from a bag.",
    )
    camera_info_topic: _Topics = _topic("the camera's CameraInfo")
    depth_topic: _Topics = _topic("depth images registered to the camera")
    right_topic: _Topics = _topic("the right camera of a stereo pair")
    right_camera_info_topic: _Topics = _topic("the right camera's CameraInfo")
    odometry_topic: str | None = _topic("Odometry or PoseStamped messages")
    gps_topic: str | None = _topic("NavSatFix messages")
    odometry_frame: str | None = Field(
        default=None,
        description="Take poses from tf, in this frame. Unset: `odom`, if there is no odometry topic.",
    )
    body_frame: str | None = Field(
        default=None, description="The robot's tf frame. Unset: the odometry's child frame, else `base_link`."
    )
    camera_frame: _Topics = Field(
        default=None, description="The camera's optical tf frame. Unset: the one in the image's header."
    )
    max_gap: float = Field(
        default=2.0,
        gt=0,
        le=3600,
        description="Seconds between two poses or fixes that are still interpolated.",
    )
    pose_tolerance: float = Field(
        default=0.1, ge=0, le=60, description="Seconds to the nearest pose, where none can be interpolated."
    )
    pair_tolerance: float = Field(
        default=0.02, ge=0, le=1, description="Seconds between an image and its depth or right image."
    )
