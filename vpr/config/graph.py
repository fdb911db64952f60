"""How the pose graph is weighted and optimised."""

from vpr.config.section import Section


class GraphSettings(Section):
    pass
