"""How a loop gets its relative pose."""

from pydantic import Field

from vpr.config.section import Section


class MetricSettings(Section):
    enabled: bool = Field(
        default=True, description="Give loops a relative pose when the camera is calibrated."
    )
    check_calibration: bool = Field(
        default=True, description="Give no pose that the images or the odometry show to be miscalibrated."
    )
    place_kilobytes: int = Field(
        default=64, ge=8, le=1024, description="The most that a place stores for relative poses, in KiB."
    )
    min_inliers: int = Field(
        default=40,
        ge=16,
        le=200,
        description="Keypoint matches, of at most 200, that must agree with a pose.",
    )
    min_agreement: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Of the points that are checked against a pose, the share that must agree.",
    )
    max_position_sigma: float = Field(
        default=0.1, gt=0, description="Refuse a pose whose position is less certain than this, in metres."
    )
    max_rotation_sigma: float = Field(
        default=1.0,
        gt=0,
        le=30,
        description="Refuse a pose whose rotation is less certain than this, in degrees.",
    )
    depth_noise: float = Field(
        default=0.003,
        gt=0,
        le=1,
        description="A depth image's standard deviation over depth squared, in 1/metres.",
    )
