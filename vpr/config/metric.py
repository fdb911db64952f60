"""How a loop gets its relative pose."""

from vpr.config.section import Section


class MetricSettings(Section):
    pass
