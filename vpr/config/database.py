"""How places are kept and searched."""

from pydantic import Field

from vpr.config.section import Section

MAX_PLACES = 10_000_000


class DatabaseSettings(Section):
    capacity: int = Field(
        default=20_000,
        ge=1,
        le=MAX_PLACES,
        description="Places kept; from then on each new place evicts the most redundant one.",
    )
    compress_above: int = Field(
        default=20_000,
        ge=256,
        le=MAX_PLACES,
        description="Vectors (places times tiles) held in memory before search changes to compressed codes.",
    )
