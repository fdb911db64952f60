"""Putting each query's first results in the order in which their landmarks line up with its own."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from vpr.config.evaluation import EvaluationSettings
from vpr.encoding.description import Description
from vpr.evaluation.retrieval.search import Ranking
from vpr.evaluation.retrieval.split import Split
from vpr.evaluation.retrieval.store import Descriptors
from vpr.evaluation.workers.describer import Photo, PortableEncoder
from vpr.evaluation.workers.pool import Pool
from vpr.features.landmarks import Landmarks
from vpr.loops.ranking import Match, Ranker, best_first, stands_out
from vpr.loops.views import ZOOMS
from vpr.sources.images import read_image_bytes

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_ZOOMED = 24  # Results that a zoomed query is compared with.


def rerank_all(
    rankings: list[Ranking],
    database: Descriptors,
    queries: Descriptors,
    split: Split,
    settings: EvaluationSettings,
    encoder: "Encoder",
    pool: Pool,
) -> Iterator[Ranking]:
    """A query with no clear match is also compared zoomed in and out."""
    portable = pool.share(PortableEncoder(encoder))
    # Recall asks only for one right result, which a clear match is.
    least = settings.rerank if split.precision else 1

    def reranked(query: int) -> Ranking:
        assert database.landmarks and queries.landmarks
        ranking, own, photo = rankings[query], queries.landmarks[query], split.queries[query]
        places = [database.landmarks[match] for match in ranking.matches[: settings.rerank]]
        if own is None or not places or None in places:
            return ranking
        description = Description(np.zeros((1, 0), np.float32), own)
        matches = pool.compute(_upright, description, places, ranking.similarities, least)
        if not stands_out(matches):
            shortlist = places[:_ZOOMED], ranking.similarities
            data = read_image_bytes(photo.path)
            matches += pool.compute(_zoomed, portable, photo, bytes(data), description, *shortlist)
        matches, scores = best_first(matches), ranking.scores.copy()
        order = np.r_[[match.key for match in matches], len(matches) : len(scores)]
        scores[order[: len(matches)]] = [match.score for match in matches]
        return Ranking(ranking.matches, scores, ranking.similarities)[order]

    return pool.map(reranked, range(len(rankings)))


def _ranker(places: list[Landmarks], similarities: np.ndarray, least: int) -> Ranker:
    """Over the shortlist that the upright query found."""
    keys = list(range(len(places)))
    return Ranker(lambda _, count: (keys[:count], similarities[:count]), places.__getitem__, least, len(keys))


def _upright(
    query: Description, places: list[Landmarks], similarities: np.ndarray, least: int
) -> list[Match]:
    return _ranker(places, similarities, least).rank(query)


def _zoomed(
    portable: PortableEncoder,
    photo: Photo,
    data: bytes,
    query: Description,
    places: list[Landmarks],
    similarities: np.ndarray,
) -> list[Match]:
    encoder = portable.encoder
    working = encoder.source.working_image(photo.decode(data, encoder.preferred_side))
    rankings = _ranker(places, similarities, 1).in_views(encoder, working, query, ZOOMS, len(places))
    return [match for matches in rankings for match in matches]
