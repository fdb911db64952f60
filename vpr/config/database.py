"""How places are kept and searched."""

from vpr.config.section import Section


class DatabaseSettings(Section):
    pass
