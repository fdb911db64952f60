"""How places are kept and searched."""

import re

from pydantic import Field

from vpr.config.section import Section

MAX_PLACES = 10_000_000
UNSAVED_CAPACITY = 20_000

# Each file that 0.1.0 wrote repeats its default capacity, which the user never chose. These are its two
# layouts: a config.yaml, in which the capacity came first, and the listing of `vpr settings`.
UNCHOSEN_CAPACITY = re.compile(
    rb"(negative_radius: \S+\s+database:\s+)capacity: 20000\s+(?=compress_above:)"
    rb"|database\.capacity: 20000  # Places kept; from then on.*"
)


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
