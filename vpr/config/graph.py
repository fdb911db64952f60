"""How the pose graph is weighted and optimised."""

from typing import Literal

from pydantic import Field

from vpr.config.section import Section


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
