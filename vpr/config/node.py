"""How the live node talks to ROS."""

from typing import Literal

from pydantic import Field

from vpr.config.section import Section


class NodeSettings(Section):
    queue_size: int = Field(
        default=1,
        ge=1,
        le=10_000,
        description="Frames that may wait for the detector; a newer one ousts the oldest.",
    )
    max_wait: float = Field(
        default=0.05,
        ge=0,
        le=10,
        description="Seconds that an image waits for its pose, depth or right image.",
    )
    starvation: float = Field(
        default=5.0, gt=0, description="Seconds without an image before the node warns."
    )
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto",
        description="ROS 2 QoS of the inputs: auto (as the publishers), reliable or best_effort.",
    )
