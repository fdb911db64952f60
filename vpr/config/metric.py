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
        default=25,
        ge=16,
        le=200,
        description="Keypoint matches that must agree with a pose.",
    )
    min_agreement: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Of the view that two well-matched images share, the part that a pose must fit.",
    )
    max_position_sigma: float | None = Field(
        default=None,
        gt=0,
        description="Refuse a position less certain than this, in metres. Unset: 0.1 to 0.25, by depth.",
    )
    max_rotation_sigma: float = Field(
        default=1.5,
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
