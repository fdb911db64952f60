"""When a match becomes a loop."""

from pydantic import Field

from vpr.config.section import Section


class LoopSettings(Section):
    threshold: float = Field(
        default=0.5, ge=0, le=1, description="The score, from 0 to 1, that a loop needs."
    )
    candidates: int = Field(default=6, ge=2, le=100, description="Search results verified for each keyframe.")
    search_every: int = Field(
        default=4, ge=1, le=100, description="Keyframes between searches while a revisit is followed clearly."
    )
    chance_agreement: float = Field(
        default=0.1, gt=0, lt=1, description="The landmark agreement that unrelated images reach."
    )
    pace: float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="Progress for each e-fold loss of agreement; lower for landmarks that lose it sooner.",
    )
    adaptation: int = Field(
        default=100,
        ge=0,
        le=100_000,
        description="Keyframes in the running mean taken off each query; 0 is off.",
    )
    memory: float = Field(
        default=60.0, ge=0, le=1000, description="Progress over which sequence evidence fades; 0 is off."
    )
    judge_rivals: bool = Field(
        default=True,
        description="Judge a match against the query's matches elsewhere, not against chance alone.",
    )
    cascade: bool = Field(
        default=False, description="Ask the `learned` preset's network about doubtful keyframes."
    )
    max_roll: float = Field(
        default=45.0, ge=0, le=90, description="Camera roll to search, in degrees; 0 is off."
    )
    keyframe_shift: float = Field(
        default=0.5,
        ge=0,
        le=10,
        description="Landmark cells that the view must move for a keyframe; 0 keeps all.",
    )
    recent_progress: float = Field(
        default=12.0,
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
