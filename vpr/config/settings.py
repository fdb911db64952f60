"""The one settings model."""

from pydantic import Field

from vpr.config.database import DatabaseSettings
from vpr.config.encoder import EncoderSettings
from vpr.config.evaluation import EvaluationSettings
from vpr.config.graph import GraphSettings
from vpr.config.loops import LoopSettings
from vpr.config.metric import MetricSettings
from vpr.config.node import NodeSettings
from vpr.config.section import Section
from vpr.config.source import SourceSettings


class Settings(Section):
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    database: DatabaseSettings = Field(default_factory=DatabaseSettings)
    loops: LoopSettings = Field(default_factory=LoopSettings)
    metric: MetricSettings = Field(default_factory=MetricSettings)
    graph: GraphSettings = Field(default_factory=GraphSettings)
    source: SourceSettings = Field(default_factory=SourceSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    node: NodeSettings = Field(default_factory=NodeSettings)
