"""How places are kept and searched."""

from pydantic import Field

from vpr.config.section import Section

MAX_PLACES = 10_000_000
UNSAVED_CAPACITY = 20_000


class DatabaseSettings(Section):
    compress_above: int | None = Field(
        default=None,
        ge=256,
        le=MAX_PLACES,
        description="Places times tiles before search uses codes; null is 100,000, for short vectors 20,000.",
    )
    capacity: int | None = Field(
        default=None,
        ge=1,
        le=MAX_PLACES,
        description="Places kept, the most redundant going first; null is all in a saved map, else 20,000.",
    )

    def rolling_capacity(self, saved: bool) -> int | None:
        """How many places there can be before a new one evicts another; None if that never happens."""
        return self.capacity or (None if saved else UNSAVED_CAPACITY)
