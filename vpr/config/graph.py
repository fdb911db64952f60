"""How the pose graph is weighted and optimised."""

from typing import Literal

from pydantic import Field, field_validator

from vpr.config.section import Section, as_list


class GraphSettings(Section):
    translation_sigma: float = Field(
        default=0.03,
        gt=0,
        le=100,
        description="Odometry's error after one metre, in metres, until loops tell.",
    )
    rotation_sigma: float = Field(
        default=0.5, gt=0, le=180, description="The same for its angles, in degrees."
    )
    convention: Literal["g2o", "gtsam"] = Field(
        default="g2o",
        description="Which reader graph.g2o's rotation weights are for: g2o's are 4 times GTSAM's.",
    )
    max_vertices: int = Field(
        default=500_000, ge=0, le=10_000_000, description="The largest graph that is optimised; 0 for none."
    )
    start_recording: str | None = Field(
        default=None, description="A hint: the robot starts on this recording's ground."
    )
    start_pose: list[float] | None = Field(
        default=None,
        min_length=7,
        max_length=7,
        description="A hint: the body's first pose in the map, x y z qx qy qz qw.",
    )

    _listed = field_validator("start_pose", mode="before")(as_list)
