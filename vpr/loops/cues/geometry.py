"""Geometry, with a calibrated camera: whether one rigid motion explains the two views."""

from collections.abc import Mapping

import numpy as np

from vpr.loops.cues import RULED_OUT, Evidence
from vpr.loops.proposal import SIMILAR
from vpr.loops.query import Shortlist
from vpr.loops.result import GateReason
from vpr.matching.constraint import Finding, Measurement

# Chance does not produce a rigid motion, but a look-alike that was built to the same plan does.
CONFIRMED = (8.0, 1.0)
_OBJECTION = GateReason("geometry", "parts of the views match, but no one motion explains them", 0, 0)


def weigh(shortlist: Shortlist, measurements: Mapping[int, Measurement]) -> Evidence:
    """`measurements` are those made so far, by the candidate's index."""
    ratios = np.zeros((shortlist.count, 2))
    for index, (finding, _) in measurements.items():
        if finding is Finding.CONTRADICTED:  # So are the other views of that ground, unless confirmed.
            ratios[shortlist.mutual[index, : shortlist.count] > SIMILAR] = RULED_OUT
    for index, (finding, _) in measurements.items():
        if finding is Finding.CONFIRMED:
            ratios[index] = CONFIRMED
    return Evidence(ratios, lambda _: _OBJECTION)
