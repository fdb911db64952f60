"""How retrieval is scored."""

from vpr.config.section import Section


class EvaluationSettings(Section):
    pass
