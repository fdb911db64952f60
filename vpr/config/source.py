"""How a recording is read."""

from vpr.config.section import Section


class SourceSettings(Section):
    pass
