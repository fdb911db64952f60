"""When a match becomes a loop."""

from pydantic import Field

from vpr.config.section import Section


class LoopSettings(Section):
    threshold: float = Field(default=0.5, ge=0, le=1, description="The probability that a loop needs.")
    max_roll: float = Field(
        default=180.0, ge=0, le=180, description="Camera roll to search, in degrees; 0 is off."
    )
    zoom: bool = Field(default=True, description="Also search a change of distance or lens, up to twofold.")
    cascade: bool = Field(
        default=False, description="Ask the `learned` preset's network about doubtful keyframes."
    )
    keyframe_shift: float = Field(
        default=0.5,
        ge=0,
        le=10,
        description="Landmark cells that the view must move for a keyframe; 0 keeps all.",
    )
    recent_progress: float = Field(
        default=6.0,
        ge=0,
        le=1000,
        description="Progress after a place goes out of sight until it can match.",
    )
    recent_seconds: float = Field(default=2.0, ge=0, le=3600, description="Seconds until a place can match.")
    recent_metres: float = Field(
        default=2.0, ge=0, le=10_000, description="Metres of odometry until a place can match."
    )
    use_gps: bool = Field(default=True, description="Weigh matches by GPS, where both frames have a fix.")
    use_odometry: bool = Field(default=True, description="Use poses for recency, and weigh matches by them.")
    radius: float = Field(
        default=25.0,
        gt=0,
        description="Metres by which two views of a place may lie apart, before any error.",
    )
    drift: float = Field(default=0.25, ge=0, description="Odometry error allowed for, per metre travelled.")
    height_tolerance: float = Field(
        default=1.2, gt=0, description="Metres by which two views of a place may differ in height."
    )
