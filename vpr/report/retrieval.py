"""The results of a retrieval evaluation, as text and as files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vpr.config import Settings
from vpr.evaluation.retrieval.evaluate import Evaluation
from vpr.evaluation.retrieval.metrics import SubsetScore, judge
from vpr.report.output import COMMON_FILES, CsvWriter, path_cell, write_config, write_json

FILES = (*COMMON_FILES, "predictions.csv", "metrics.json")


def write_results(folder: Path, evaluation: Evaluation, settings: Settings, source: dict[str, Any]) -> None:
    """Everything but the page. `source` says what was scored, for the summary."""
    split, before = evaluation.split, evaluation.scores_before
    _write_predictions(folder / "predictions.csv", evaluation)
    subsets: dict[str, dict[str, Any]] = {}
    for index, score in enumerate(evaluation.scores):
        subsets[score.subset] = {"denominator": score.denominator, "without_positive": score.without_positive}
        subsets[score.subset] |= _as_json(score) | (
            {"before_rerank": _as_json(before[index])} if before else {}
        )
    protocol = {
        "protocol": split.protocol,
        "rule": split.rule,
        "radius": split.radius,
        "radius_unit": split.unit,
        "database": len(split.database),
        "queries": len(split.queries),
        "dropped_queries": split.dropped,
    }
    method = {
        "centred": evaluation.centred,
        "adapted": evaluation.settings.adapt,
        "rerank": evaluation.settings.rerank if before else 0,
    }
    write_json(
        folder / "metrics.json", protocol | method | subsets[split.subsets[0].name] | {"subsets": subsets}
    )
    counts = ("unreadable", "blank", "cached", "dimension", "bytes_per_place", "seconds")
    summary = {name: getattr(evaluation, name) for name in counts}
    write_json(folder / "summary.json", source | protocol | summary | {"notes": notes(evaluation)})
    write_config(folder, settings)


def headline(evaluation: Evaluation) -> str:
    split = evaluation.split
    return (
        f"Protocol {split.protocol}: {split.rule}; {len(split.database):,} database images,"
        f" {len(split.queries):,} queries"
    )


def figures(score: SubsetScore) -> dict[str, float]:
    """The protocol's main figure comes first."""
    recall = {f"Recall@{n}": value for n, value in score.recall.items()}
    return score.precision | recall if "mAP" in score.precision else recall | score.precision


def percentage(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.1%}"


def score_table(evaluation: Evaluation) -> list[list[str]]:
    """A header, then each subset before and after re-ranking."""
    stages = {"search": evaluation.scores}
    if evaluation.scores_before:
        stages = {
            "search": evaluation.scores_before,
            f"top {evaluation.settings.rerank} re-ranked": evaluation.scores,
        }
    columns = list({name: None for score in evaluation.scores for name in figures(score)})
    rows = [["queries", "stage", "out of", *columns]]
    for index in range(len(evaluation.scores)):
        for stage, scores in stages.items():
            score = scores[index]
            cells = (percentage(figures(score).get(column, math.nan)) for column in columns)
            rows.append([score.subset, stage, f"{score.denominator:,}", *cells])
    return rows


def notes(evaluation: Evaluation) -> list[str]:
    lines = []
    if missing := evaluation.scores[0].without_positive:
        lines.append(f"Queries with no right answer in the database, counted as misses: {missing:,}")
    if evaluation.split.dropped:
        lines.append(f"Queries with no right answer, left out by the protocol: {evaluation.split.dropped:,}")
    for part, fate in (("database", "database images, skipped"), ("queries", "queries, counted as misses")):
        if reasons := evaluation.unreadable[part]:
            lines.append(f"Unreadable {fate}: {len(reasons):,} (the first: {reasons[0]})")
        if evaluation.blank[part]:
            lines.append(f"Blank {fate}: {evaluation.blank[part]:,}")
    return lines


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """A plain-text table whose first columns are text and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if column < text_columns else ">" for column in range(len(widths))]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    )


def _as_json(score: SubsetScore) -> dict[str, Any]:
    return {"recall": score.recall, **score.precision}


def _write_predictions(path: Path, evaluation: Evaluation) -> None:
    split, depth = evaluation.split, max(evaluation.settings.recall_at)
    with CsvWriter(path, ["query", "rank", "match", "score", "similarity", "right", "metres"]) as file:
        for query, ranking in enumerate(evaluation.rankings):
            ranking, right = judge(split, split.subsets[0], query, ranking, depth)
            ranking, name = ranking[:depth], path_cell(split.queries[query].path)
            metres = split.positions.distances(query, ranking.matches).round(2) if split.positions else None
            for rank, match in enumerate(ranking.matches):
                scores = ranking.scores[rank], ranking.similarities[rank]
                apart = None if metres is None else metres[rank]
                file.write(
                    [name, rank + 1, path_cell(split.database[match].path), *scores, int(right[rank]), apart]
                )
