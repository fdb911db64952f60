"""How an image becomes a vector."""

from vpr.config.section import Section


class EncoderSettings(Section):
    pass
