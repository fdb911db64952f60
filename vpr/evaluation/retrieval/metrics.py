"""Recall@N and mean average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr.evaluation.retrieval.search import Ranking
from vpr.evaluation.retrieval.split import QuerySubset, Split

PRECISION_AT = (1, 5, 10)


@dataclass(frozen=True)
class SubsetScore:
    """A subset's results, as fractions."""

    subset: str
    denominator: int
    without_positive: int
    recall: dict[int, float]
    curve: np.ndarray  # Recall at every N from 1.
    precision: dict[str, float]  # The protocol's mAP and its like, by name.


def judge(
    split: Split, subset: QuerySubset, query: int, ranking: Ranking, depth: int
) -> tuple[Ranking, np.ndarray]:
    """The results that the protocol lets count, and which of them are right."""
    if split.keep:
        ranking = ranking[: split.overfetch * depth]
        ranking = ranking[split.keep(query, ranking.matches)]
    if subset.junk:
        ranking = ranking[~np.isin(ranking.matches, subset.junk(query))]
    return ranking, np.isin(ranking.matches, subset.positives(query), kind="table")


def score(
    split: Split, subset: QuerySubset, rankings: Sequence[Ranking], recall_at: Sequence[int]
) -> SubsetScore:
    depth = max(recall_at)
    first_hits, without_positive = np.zeros(depth), 0
    precision: dict[str, float] = {}
    total = len(subset.queries) or np.nan
    for query in subset.queries:
        ranks = np.flatnonzero(judge(split, subset, query, rankings[query], depth)[1])
        positives = len(subset.positives(query))
        without_positive += not positives
        if len(ranks) and ranks[0] < depth:
            first_hits[ranks[0]] += 1
        values = {}
        if split.precision == "trapezoid":
            values = {"mAP": average_precision(ranks, positives)}
            values |= {f"mP@{k}": precision_at(ranks, k) for k in PRECISION_AT}
        elif split.precision == "msls":
            values = {f"mAP@{k}": average_precision_at(ranks, positives, k) for k in recall_at}
        for name, value in values.items():
            precision[name] = precision.get(name, 0) + value
    curve = first_hits.cumsum() / total
    recall = {n: float(curve[n - 1]) for n in recall_at}
    means = {name: value / total for name, value in precision.items()}
    return SubsetScore(subset.name, len(subset.queries), without_positive, recall, curve, means)


def average_precision(ranks: np.ndarray, positives: int) -> float:
    """The area under the precision-recall curve by trapezoids. `ranks` are those of the positives, from 0."""
    found = np.arange(len(ranks))
    before = np.where(ranks == 0, 1, found / np.maximum(ranks, 1))
    return float((before + (found + 1) / (ranks + 1)).sum() / (2 * positives))


def precision_at(ranks: np.ndarray, k: int) -> float:
    """As in revisited Oxford and Paris, k stops at the last positive."""
    k = min(k, int(ranks[-1]) + 1) if len(ranks) else k
    return int((ranks < k).sum()) / k


def average_precision_at(ranks: np.ndarray, positives: int, k: int) -> float:
    """MSLS's form, without trapezoids."""
    ranks = ranks[ranks < k]
    return float(((np.arange(len(ranks)) + 1) / (ranks + 1)).sum() / min(positives, k))
