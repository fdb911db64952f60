"""When a match becomes a loop."""

from vpr.config.section import Section


class LoopSettings(Section):
    pass
