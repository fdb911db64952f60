"""The picture: how well a candidate lines up, beside what other places manage, and what contradicts it."""

import numpy as np

from vpr.encoding.loop_weights import LoopWeights
from vpr.errors import VprError
from vpr.features.jit import float_kernel
from vpr.features.products import INDEX_MASK
from vpr.loops.cues import LOOK_ALIKE, UNRELATED, Evidence
from vpr.loops.proposal import SIMILAR
from vpr.loops.query import Query, Shortlist
from vpr.loops.result import GateReason
from vpr.matching.alignment import Matcher
from vpr.matching.verification import Verification, verify

_CHANCE_AGREEMENT, _CHANCE_SIMILARITY = 0.1, 0.03  # What a null without members is taken to have.
_AGREEMENT_FLOOR, _SIMILARITY_FLOOR = 0.03, 0.02  # Added before the log.
_SUPPORTED = 1e-4
FEATURES = (
    *("bias", "agreement", "own_agreement", "excess_agreement", "null_agreement"),
    *("similarity", "null_similarity", *Verification._fields),
    *("network_agreement", "network_null", "network_found", "network_cosine"),  # Zero without a network.
)


def features(query: Query, shortlist: Shortlist) -> np.ndarray:
    """A row of `FEATURES` for each candidate. Its null is the other places that are not similar to it."""
    count, alignments, matcher = shortlist.count, shortlist.alignments, query.matcher
    mutual = shortlist.mutual[:count]
    # Where all places are similar, the least similar must serve.
    null = mutual < np.maximum(np.sort(mutual, axis=1)[:, mutual.shape[1] // 4, None], SIMILAR)

    maps = np.zeros((len(alignments), *matcher.landmarks.grid.shape[:2]), np.float32)
    for alignment, plane in zip(alignments, maps, strict=True):
        _lay_out(alignment.nearest, alignment.support, plane.reshape(-1))
    agreements = np.array([alignment.agreement for alignment in alignments])
    strongest = (null * agreements).max(axis=1, initial=_CHANCE_AGREEMENT)
    usual = (null @ shortlist.similarities + _CHANCE_SIMILARITY) / (null.sum(axis=1) + 1)
    pairs = zip(shortlist.candidates, alignments, strict=False)
    return np.hstack(
        [
            np.ones((count, 1)),
            np.log(np.array([agreements[:count], *_beside_null(maps, null), strongest]).T + _AGREEMENT_FLOOR),
            np.log(np.array([shortlist.similarities[:count], usual]).T + _SIMILARITY_FLOOR),
            np.array([verify(matcher, place.landmarks, alignment) for place, alignment in pairs]),
            _of_the_network(matcher.learned, shortlist, null) if matcher.learned else np.zeros((count, 4)),
        ]
    )


def _of_the_network(matcher: Matcher, shortlist: Shortlist, null: np.ndarray) -> np.ndarray:
    alignments = [alignment.learned for alignment in shortlist.alignments]
    agreements = np.array([alignment.agreement for alignment in alignments])
    strongest = (null * agreements).max(axis=1, initial=_CHANCE_AGREEMENT)
    pairs = zip(shortlist.candidates, alignments, strict=False)
    verified = (verify(matcher, place.landmarks and place.landmarks.learned, one) for place, one in pairs)
    return np.column_stack(
        [
            *np.log(np.array([agreements[: shortlist.count], strongest]) + _AGREEMENT_FLOOR),
            [(one.found, one.median_cosine) for one in verified],
        ]
    )


def weight_matrix(weights: LoopWeights) -> np.ndarray:
    columns = weights.unrelated, weights.look_alike
    if any(name not in FEATURES for column in columns for name in column):
        raise VprError("the model's loop weights are from a newer vpr; upgrade vpr")
    return np.array([[column.get(name, 0.0) for column in columns] for name in FEATURES])


def weigh(query: Query, shortlist: Shortlist, matrix: np.ndarray) -> Evidence:
    table = features(query, shortlist)
    ratios = table @ matrix

    def objection(index: int) -> GateReason:
        agreement = shortlist.alignments[index].agreement
        if ratios[index, UNRELATED] <= ratios[index, LOOK_ALIKE]:
            null = float(np.exp(table[index, FEATURES.index("null_agreement")])) - _AGREEMENT_FLOOR
            return GateReason(
                "agreement", "the best agreement is {:.2f}, and other ground has {:.2f}", agreement, null
            )
        text = (
            "the agreement is {:.2f}, but as with a look-alike, only {:.0%} of the shared view is found again"
        )
        return GateReason("ambiguous", text, agreement, table[index, FEATURES.index("found")])

    return Evidence(ratios, objection)


@float_kernel
def _lay_out(nearest: np.ndarray, support: np.ndarray, cells: np.ndarray) -> None:
    """From the place's landmarks to the query's."""
    for i in range(len(support)):
        if support[i] > 0:
            cells[nearest[i] & INDEX_MASK] = support[i]


@float_kernel
def _beside_null(maps: np.ndarray, null: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's agreement without the cells that its null shares, and over the null's best in each."""
    count, rows, columns = maps.shape
    around = np.zeros((rows + 2, columns + 2, count), np.float32)  # The most support in or beside a cell.
    for k in range(count):
        for row in range(rows):
            for column in range(columns):
                value = maps[k, row, column]
                if value > 0:
                    for y in range(row, row + 3):
                        for x in range(column, column + 3):
                            around[y, x, k] = max(around[y, x, k], value)
    own, excess = np.zeros(len(null)), np.zeros(len(null))
    for i in range(len(null)):
        members = 1
        for k in range(count):
            members += null[i, k]
        for row in range(rows):
            for column in range(columns):
                support = maps[i, row, column]
                if support > 0:
                    sharing, most = 0, np.float32(0)
                    for k in range(count):
                        other = around[row + 1, column + 1, k] * null[i, k]
                        sharing, most = sharing + (other > _SUPPORTED), max(most, other)
                    own[i] += support * (1 - sharing / members) ** 2
                    excess[i] += max(support - most, 0)
        own[i], excess[i] = own[i] ** 0.5, excess[i] ** 0.5
    return own, excess
