"""The loop decision's fitted numbers. They suit one kind of landmark, so a map keeps them with its model."""

import json
import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

from vpr.encoding.model import Model
from vpr.errors import VprError

FILE = "loop_weights.json"  # Beside the shipped models; tools/fit_loops.py writes it.


class Dynamics(NamedTuple):
    """How the filter's hypotheses move. Odds are logs, and distances are progress."""

    entry: float  # The odds of a revisit where none was being followed.
    most_carried: float  # The odds that a hypothesis can take along to the next keyframe ...
    most_prior: float  # ... and those that count beside that keyframe's own evidence.
    most_evidence: float  # Some places have exact twins, so no picture says more than this.
    persistence: float  # Look-alikes last for many frames, so this much of their ratio does not add up.
    renewal: float  # The step over which a view becomes independent of the last.
    spread: float  # How far the step along the map may differ from the camera's own.
    decay: float  # The odds lost for each unit of step ...
    break_cost: float  # ... and besides, where the view breaks off,
    staying: float  # ... or the hypothesis stays behind.


@dataclass(frozen=True)
class LoopWeights:
    # By feature, its weight in the log-likelihood ratio of the same place against ...
    unrelated: dict[str, float]  # ... one that matches by chance,
    look_alike: dict[str, float]  # ... and one that shares a part or a plan with it.
    dynamics: Dynamics

    @classmethod
    def of(cls, model: Model, features: str) -> "LoopWeights":
        """The model's own, or else those shipped for its features."""
        shipped = json.loads(files("vpr.models").joinpath(FILE).read_bytes())
        return cls.from_json(model.info.get("loop_weights") or shipped.get(features, shipped["dense"]))

    @classmethod
    def from_json(cls, table: Any) -> "LoopWeights":
        try:
            unrelated, look_alike, dynamics = (
                {name: _finite(value) for name, value in table[part].items()}
                for part in ("unrelated", "look_alike", "dynamics")
            )
            return cls(unrelated, look_alike, Dynamics(**dynamics))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise VprError("the model's loop weights are damaged, or from a newer vpr") from error

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"dynamics": self.dynamics._asdict()}


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
