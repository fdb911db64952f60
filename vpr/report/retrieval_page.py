"""The page of a retrieval evaluation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.evaluate import Evaluation
from vpr.evaluation.retrieval.metrics import judge
from vpr.evaluation.workers.describer import Photo
from vpr.report.chart import Chart, Series
from vpr.report.page import heat_map, image_uri, render
from vpr.report.retrieval import figures, headline, notes, percentage, score_table
from vpr.sampling import spread

MISSES, PAIRS, SIDE, MAX_DOTS = 8, 9, 360, 5000


@dataclass(frozen=True)
class _Answer:
    """A query's first result, and its best-placed right one."""

    query: int
    match: int
    score: float
    right: bool
    positive: int | None
    positive_rank: int | None


def write_page(path: Path, evaluation: Evaluation, title: str, method: str) -> None:
    answers = _answers(evaluation)
    hits = sorted((answer for answer in answers if answer.right), key=lambda answer: -answer.score)
    misses = [answer for answer in answers if not answer.right and answer.positive is not None]
    depth = max(evaluation.settings.recall_at)
    misses.sort(key=lambda answer: (-min(answer.positive_rank or depth + 1, depth + 1), -answer.score))
    main = [(name, percentage(value)) for name, value in figures(evaluation.scores[0]).items()]
    pictures = cache(_picture)
    # Neighbouring queries tend to fail alike, so each wrong image is shown once.
    worst: dict[int, _Answer] = {}
    for answer in misses:
        worst.setdefault(answer.match, answer)

    def panels(answer: _Answer) -> list[dict[str, Any]]:
        return [
            {"image": pictures(photo), "name": photo.path.name, "verdict": verdict, "caption": caption}
            for photo, verdict, caption in _panels(evaluation, answer)
        ]

    render(
        "retrieval.html",
        path,
        title=title,
        subtitle=f"{method}. {headline(evaluation)}.",
        figures=[*main[:5], ("Queries scored", f"{evaluation.scores[0].denominator:,}")],
        remarks=notes(evaluation),
        table=score_table(evaluation),
        curve=_curve(evaluation),
        positions=_positions(evaluation, hits),
        pairing=_dots(answers, lambda answer: answer.match, "Its first result in the database"),
        outcomes=_dots(answers, lambda answer: answer.score, "Score of the first result"),
        matrix=_matrix(evaluation.matrix),
        misses=[panels(answer) for answer in list(worst.values())[:MISSES]],
        depth=depth,
        aspect=_aspect(evaluation.split.queries[0]),
        miss_count=len(misses),
        pairs=[panels(answer) for answer in spread(hits, PAIRS)],
        hit_count=len(hits),
    )


def _recall_chart(series: list[Series], recall_at: list[int]) -> Chart:
    depth = max(recall_at)
    ticks = recall_at if len(recall_at) <= 8 and depth <= 30 else None
    return Chart(series, "N", "Recall@N (%)", x_range=(0, depth + 1), y_range=(0, 100), x_ticks=ticks)


def _curve_points(curve: np.ndarray) -> np.ndarray:
    return np.c_[np.arange(1, len(curve) + 1), 100 * curve]


def _answers(evaluation: Evaluation) -> list[_Answer]:
    split, answers = evaluation.split, []
    subset, depth = split.subsets[0], max(evaluation.settings.recall_at)
    for query in subset.queries:
        ranking, right = judge(split, subset, query, evaluation.rankings[query], depth)
        if not len(right):
            continue
        positive, rank = None, None
        if right.any():
            positive, rank = int(ranking.matches[right.argmax()]), int(right.argmax()) + 1
        elif len(positives := subset.positives(query)):
            positives = positives[split.keep(query, positives)] if split.keep else positives
            apart = (
                split.positions.distances(query, positives)
                if split.positions
                else abs(positives - positives.mean())
            )
            positive = int(positives[apart.argmin()]) if len(positives) else None
        answers.append(
            _Answer(query, int(ranking.matches[0]), float(ranking.scores[0]), rank == 1, positive, rank)
        )
    return answers


def _panels(evaluation: Evaluation, answer: _Answer) -> list[tuple[Photo, str, str]]:
    split = evaluation.split

    def away(match: int) -> str:
        if split.unit == "frames":
            return f", frame {match}"
        if split.positions is None:
            return ""
        metres = split.positions.distances(answer.query, np.array([match]))[0]
        return f", {metres:,.0f} m off" if np.isfinite(metres) else ", in another area"

    verdict = "right" if answer.right else "wrong"
    panels = [
        (split.queries[answer.query], "", f"Query {answer.query}"),
        (split.database[answer.match], verdict, f"Score {answer.score:.2f}{away(answer.match)}"),
    ]
    if not answer.right and answer.positive is not None:
        rank = f"Rank {answer.positive_rank}" if answer.positive_rank else "Not retrieved"
        panels.append((split.database[answer.positive], "right", rank + away(answer.positive)))
    return panels


def _picture(photo: Photo) -> str | None:
    """None where descriptors are scored without their images."""
    try:
        return image_uri(photo.read(SIDE), SIDE)
    except VprError:
        return None


def _aspect(photo: Photo) -> float:
    try:
        height, width = photo.read(SIDE).shape[:2]
    except VprError:
        return 1.5
    return round(min(max(width / height, 1), 2), 3)


def _curve(evaluation: Evaluation) -> Chart:
    kind: Any = "marked" if len(evaluation.scores[0].curve) <= 30 else "line"
    before = evaluation.scores_before
    series = [Series("search", _curve_points(before[0].curve), kind, "grey")] if before else []
    series.append(
        Series("re-ranked" if before else "search", _curve_points(evaluation.scores[0].curve), kind)
    )
    return _recall_chart(series, evaluation.settings.recall_at)


def _positions(evaluation: Evaluation, hits: list[_Answer]) -> Chart | None:
    """Of the area with the most queries."""
    positions = evaluation.split.positions
    if positions is None:
        return None
    right = np.isin(np.arange(len(positions.queries)), [answer.query for answer in hits])
    database, queries = positions.database[:, :2], positions.queries[:, :2]
    if positions.areas:
        labels, counts = np.unique(positions.areas[1], return_counts=True)
        in_database, in_queries = (areas == labels[counts.argmax()] for areas in positions.areas)
        database, queries, right = database[in_database], queries[in_queries], right[in_queries]
    origin = np.r_[database, queries].min(axis=0)
    # The views of a panorama share a position, which is drawn once.
    queries, spot = np.unique(queries, axis=0, return_inverse=True)
    right = np.bincount(spot.ravel(), right - 0.5) > 0
    series = [
        Series("database", _thinned(database - origin), "dots", "grey"),
        Series("queries, mostly right", _thinned(queries[right] - origin), "dots", "green"),
        Series("mostly missed", _thinned(queries[~right] - origin), "dots", "red"),
    ]
    return Chart(series, "East (m)", "North (m)", equal=True)


def _dots(answers: list[_Answer], value: Callable[[_Answer], float], label: str) -> Chart:
    points = np.array([(answer.query, value(answer), answer.right) for answer in answers]).reshape(-1, 3)
    right = points[:, 2] == 1
    series = [
        Series("right", _thinned(points[right, :2]), "dots", "green"),
        Series("wrong", _thinned(points[~right, :2]), "dots", "red"),
    ]
    return Chart(series, "Query", label)


def _matrix(similarities: np.ndarray) -> dict[str, Any]:
    known = similarities[np.isfinite(similarities)]
    low, high = np.quantile(known, [0.05, 0.999]) if len(known) else (0, 1)
    image, scale = (
        image_uri(heat_map(values, low, high), lossless=True)
        for values in (similarities, np.linspace(low, high, 128)[None])
    )
    return {"image": image, "scale": scale, "low": low, "high": high, "shape": similarities.shape}


def _thinned(points: np.ndarray) -> np.ndarray:
    return spread(np.unique(points, axis=0), MAX_DOTS)
