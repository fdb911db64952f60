"""Scoring single-image retrieval: describe, search, re-rank, judge."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from vpr.config.evaluation import EvaluationSettings
from vpr.errors import VprError
from vpr.evaluation.retrieval.adjustments import NewFile, describe_adapted, quantised, vector_bytes
from vpr.evaluation.retrieval.descriptor_files import read_descriptors
from vpr.evaluation.retrieval.metrics import SubsetScore, score
from vpr.evaluation.retrieval.reranking import rerank_all
from vpr.evaluation.retrieval.search import Ranking, Similarity, mean_vector, search
from vpr.evaluation.retrieval.split import Split
from vpr.evaluation.retrieval.store import Descriptors, LandmarkFile, spool
from vpr.evaluation.workers.describer import Describer, Photo
from vpr.evaluation.workers.pool import Pool
from vpr.progress import Progress, silently
from vpr.sampling import evenly

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

MATRIX_SIDE = 500


@dataclass(frozen=True)
class Evaluation:
    split: Split
    settings: EvaluationSettings
    rankings: list[Ranking]  # Before the protocol's own filters: see `metrics.judge`.
    scores: list[SubsetScore]  # One for each of the split's subsets.
    scores_before: list[SubsetScore] | None  # Before re-ranking, if there was any.
    centred: bool
    matrix: np.ndarray  # Similarities of evenly spaced queries (rows) and database images; -inf for none.
    unreadable: dict[str, list[str]]  # The reasons, for "database" and "queries".
    blank: dict[str, int]
    cached: int
    dimension: int
    bytes_per_place: int
    seconds: dict[str, float]


def evaluate(
    split: Split,
    settings: EvaluationSettings,
    source: "Encoder | tuple[Path, Path]",
    scratch: Path | None = None,
    progress: Progress = silently,
) -> Evaluation:
    """`source` is an encoder or two descriptor files. Descriptors wait in unnamed files under `scratch`."""
    seconds: dict[str, float] = {}
    with ExitStack() as stack:
        pool = stack.enter_context(Pool(settings))
        encoder, cached = None, 0
        with _timed(seconds, "describe"):
            if isinstance(source, tuple):
                database, queries = _read_files(split, *source)
            else:
                encoder = source

                def new_file() -> IO[bytes]:
                    return stack.enter_context(tempfile.TemporaryFile(dir=scratch))

                database, queries, cached = _describe(split, settings, encoder, pool, new_file, progress)

        with _timed(seconds, "search"):
            centred = settings.centre and encoder is not None and encoder.is_dot_product
            similarity = Similarity(mean_vector(database) if centred else None, encoder)
            rerank = settings.rerank if database.landmarks and queries.landmarks else 0
            count = max(_results_needed(split, settings), rerank)
            found = search(database, queries, count, similarity, pool)
            first = rankings = list(progress(found, "search", len(queries)))
        if rerank:
            with _timed(seconds, "rerank"):
                assert encoder
                reranked = rerank_all(first, database, queries, split, settings, encoder, pool)
                rankings = list(progress(reranked, "re-rank", len(queries)))
        place_bytes = vector_bytes(encoder, database)
        matrix = similarity(similarity.prepare(_sample(queries)[:, 0]), _sample(database))

    def scores(ranked: list[Ranking]) -> list[SubsetScore]:
        return [score(split, subset, ranked, settings.recall_at) for subset in split.subsets]

    parts = {"database": database, "queries": queries}
    landmark_bytes = database.landmarks.size // len(database) if database.landmarks and rerank else 0
    return Evaluation(
        split,
        settings,
        rankings,
        scores(rankings),
        scores(first) if rerank else None,
        centred,
        matrix,
        {name: list(part.unreadable.values()) for name, part in parts.items()},
        {name: len(part.blank) for name, part in parts.items()},
        cached,
        database.dimension,
        place_bytes + landmark_bytes,
        seconds,
    )


def require_images(split: Split) -> None:
    """Fail now, not after hours spent on the database."""
    for photos, flag in ((split.database, "--images"), (split.queries, "--queries")):
        if not any(photo.path.is_file() for photo in photos):
            raise VprError(
                f"the split's images, such as {photos[0].path}, are not found;"
                f" give their folder with {flag}, or use --descriptors"
            )


def _describe(
    split: Split,
    settings: EvaluationSettings,
    encoder: "Encoder",
    pool: Pool,
    new_file: NewFile,
    progress: Progress,
) -> tuple[Descriptors, Descriptors, int]:
    """The database, the queries, and how many descriptions the cache held."""
    cached = []

    def describe(encoder: "Encoder", photos: Sequence[Photo], label: str) -> Descriptors:
        describer, landmarks = Describer(encoder, pool), LandmarkFile(new_file(), thinned=label == "database")
        described = spool(progress(describer.describe(photos), label, len(photos)), new_file(), landmarks)
        cached.append(describer.cached)
        return described

    require_images(split)
    parts: dict[str, Sequence[Photo]] = {"database": split.database, "queries": split.queries}
    if settings.adapt:
        database, queries = describe_adapted(encoder, parts, describe, new_file)
    else:
        database, queries = (describe(encoder, photos, label) for label, photos in parts.items())
    if encoder.settings.quantise:
        database = quantised(encoder, database, new_file)
    return database, queries, sum(cached)


def _read_files(split: Split, database_file: Path, query_file: Path) -> tuple[Descriptors, Descriptors]:
    database = read_descriptors(database_file, [photo.path for photo in split.database], "database")
    queries = read_descriptors(query_file, [photo.path for photo in split.queries], "query")
    if database.dimension != queries.dimension:
        raise VprError(
            f"{database_file} has {database.dimension} dimensions and {query_file} has {queries.dimension};"
            " make both with one encoder"
        )
    return database, queries


def _results_needed(split: Split, settings: EvaluationSettings) -> int:
    if split.precision == "trapezoid":
        return len(split.database)
    junk = [len(subset.junk(query)) for subset in split.subsets if subset.junk for query in subset.queries]
    return split.overfetch * max(settings.recall_at) + max(junk, default=0)


def _sample(descriptors: Descriptors) -> np.ndarray:
    return descriptors.read(evenly(len(descriptors), MATRIX_SIDE), rows=1)


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
