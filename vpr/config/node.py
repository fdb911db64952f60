"""How the live node talks to ROS."""

from vpr.config.section import Section


class NodeSettings(Section):
    pass
