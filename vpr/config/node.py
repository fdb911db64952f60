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
    publish_tf: bool = Field(default=False, description="Publish map to odom on tf.")
    map_frame: str = Field(default="map", min_length=1, description="The name of the map's frame.")
    transform_tolerance: float = Field(
        default=0.5, ge=0, le=60, description="Seconds by which that transform is dated ahead of its image."
    )
