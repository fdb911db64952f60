"""What the detector measured on a stream, so that other weights can be tried without running it again."""

from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from loops.streams import Stream

import vpr
from vpr.loops.cues import appearance
from vpr.loops.decision import Weighing
from vpr.loops.proposal import CANDIDATES


class Trace(NamedTuple):
    """A row for each keyframe that had candidates, and a column for each of those."""

    queries: np.ndarray
    steps: np.ndarray
    matches: np.ndarray  # -1 where there is none.
    addresses: np.ndarray
    features: np.ndarray
    loops: np.ndarray  # Rows of query and match, as the detector gave them.
    scores: np.ndarray  # Rows of query, best candidate and its score, for every keyframe that had one.

    def verdicts(self, stream: Stream) -> np.ndarray:
        return np.where(self.matches >= 0, stream.truth[self.queries[:, None], self.matches].astype(int), -1)


def trace(stream: Stream, settings: vpr.Settings) -> Trace:
    rows, commit = [], Weighing.commit

    def record(weighing: Weighing) -> None:
        query, shortlist = weighing.query, weighing.shortlist
        matches = [candidate.place.id for candidate in shortlist.candidates]
        rows.append(
            (query.place.id, query.step, matches, shortlist.addresses, appearance.features(query, shortlist))
        )
        commit(weighing)

    with vpr.LoopDetector(settings) as detector, patch.object(Weighing, "commit", record):
        results = (result for result in map(detector.process, stream.images()) if result.best)
        scores = np.reshape([(r.id, r.best.match_id, r.best.score) for r in results], (-1, 3))
    loops = scores[scores[:, 2] > settings.loops.threshold, :2].astype(int)
    queries, steps, *ragged = zip(*rows, strict=True) if rows else [()] * 5
    shape = len(rows), CANDIDATES
    tables = np.full(shape, -1), np.full(shape, -1e6), np.zeros((*shape, len(appearance.FEATURES)))
    for table, column in zip(tables, ragged, strict=True):
        for row, values in zip(table, column, strict=True):
            row[: len(values)] = values
    return Trace(np.array(queries, int), np.array(steps), *tables, loops, scores)
