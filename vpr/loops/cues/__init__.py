"""Each cue is a function from a query and its candidates to log-likelihood ratios: zero if it knows nothing.

A cue of the picture gives two for each candidate: that it shows the same place and not an unrelated one, and
that it shows the same place and not a look-alike. A cue of position gives one, which holds against both.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vpr.loops.result import GateReason

UNRELATED, LOOK_ALIKE = 0, 1
RULED_OUT = -30.0


class Evidence(NamedTuple):
    ratios: np.ndarray
    objection: Callable[[int], GateReason]  # What the cue has against a candidate, by its index.


def beyond(value: float, allowed: float, sigma: float) -> float:
    """The ratio for a measurement that may be anything up to `allowed`, with Gaussian error."""
    return max(-0.5 * (max(value - allowed, 0.0) / sigma) ** 2, RULED_OUT)
