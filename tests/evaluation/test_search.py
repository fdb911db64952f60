"""The search is exact, and a query's results owe nothing to the other queries."""

import tempfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vpr import VprError
from vpr.config.evaluation import EvaluationSettings
from vpr.encoding.description import Description
from vpr.evaluation.retrieval import store
from vpr.evaluation.retrieval.metrics import average_precision
from vpr.evaluation.retrieval.search import Similarity, mean_vector, search
from vpr.evaluation.retrieval.split import Positions
from vpr.evaluation.workers.pool import Pool


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def found(database, queries, count, similarity):
    with Pool(EvaluationSettings()) as pool:
        return list(search(database, store.Descriptors(lambda: queries[:, None]), count, similarity, pool))


@given(st.integers(0, 999), st.integers(3, 40), st.integers(1, 3), st.integers(1, 50), st.integers(1, 9))
def test_blocks_give_the_plain_calculation(seed, images, rows, count, block):
    rng = np.random.default_rng(seed)
    places = unit(rng.normal(1, 1, (images, rows, 16))).astype(np.float32)
    queries = unit(rng.normal(1, 1, (7, 16))).astype(np.float32)
    readable = np.r_[0, 1, 2 + np.flatnonzero(rng.random(images - 2) < 0.8)]
    outcomes = [Description(place) if i in readable else VprError("torn") for i, place in enumerate(places)]
    with tempfile.TemporaryFile() as file, mock.patch.object(store, "BLOCK_IMAGES", block):
        database = store.spool(outcomes, file)
        rankings = found(database, queries, count, Similarity(mean_vector(database)))

    mean = places[readable, 0].astype(float).mean(axis=0)
    for query, ranking in zip(queries, rankings, strict=True):
        scores = (unit(places - mean) @ unit(query - mean)).max(axis=1)
        assert np.allclose(ranking.scores, np.sort(scores[readable])[::-1][:count], atol=1e-5)
        assert np.allclose(ranking.scores, scores[ranking.matches], atol=1e-5)
        assert len(set(ranking.matches)) == len(ranking.matches) and set(ranking.matches) <= set(readable)


def test_an_interrupted_search_resumes():
    class Counting(Similarity):
        queries = 0

        def __call__(self, queries, places):
            Counting.queries += len(queries)
            return super().__call__(queries, places)

    vectors = np.random.default_rng(0).normal(size=(12, 1, 8))
    database, queries = store.Descriptors(lambda: vectors[:4]), store.Descriptors(lambda: vectors)
    with mock.patch.object(store, "BLOCK_IMAGES", 4), Pool(EvaluationSettings()) as pool:
        first = next(search(database, queries, 3, Counting(), pool))
        again = list(search(database, queries, 3, Counting(), pool))
        assert Counting.queries == 12
        assert np.array_equal(first.matches, again[0].matches) and np.array_equal(
            first.scores, again[0].scores
        )
        vectors[1] = vectors[11]
        assert list(search(database, queries, 3, Counting(), pool))[11].scores[0] == pytest.approx(1)


def test_an_encoder_with_its_own_score_is_asked():
    class Nearest:
        is_dot_product, fingerprint = False, "nearest"

        def score(self, queries, places):
            return -abs(queries - places.T)

    database = store.Descriptors(lambda: np.array([9.0, 3, 5])[:, None, None])
    (ranking,) = found(database, np.array([[4.5]]), 3, Similarity(encoder=Nearest()))
    assert ranking.matches.tolist() == [2, 1, 0] and ranking.scores.tolist() == [-0.5, -1.5, -4.5]


@given(st.lists(st.booleans(), min_size=1, max_size=30).filter(any))
def test_average_precision_is_the_area_under_the_curve(right):
    hits = np.cumsum(right)
    recall, precision = np.r_[0, hits / hits[-1]], np.r_[1, hits / np.arange(1, len(hits) + 1)]
    area = (np.diff(recall) * (precision[1:] + precision[:-1]) / 2).sum()
    assert average_precision(np.flatnonzero(right), sum(right)) == pytest.approx(area)


@given(st.integers(0, 999), st.integers(0, 30))
def test_positives_lie_within_the_radius_inclusive(seed, radius):
    points = np.random.default_rng(seed).integers(0, 40, (60, 2))
    positives = Positions(points[5:] + 4e6, points[:5] + 4e6).within(radius)
    for query, point in enumerate(points[:5]):
        assert (
            sorted(positives(query))
            == np.flatnonzero(((points[5:] - point) ** 2).sum(1) <= radius**2).tolist()
        )
