"""A data set with its protocol: which images, and what counts as right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from vpr.config.evaluation import EvaluationSettings
from vpr.errors import VprError
from vpr.evaluation.workers.describer import Photo

DEFAULT_RADIUS = 25.0
Lookup = Callable[[int], np.ndarray]  # From a query's number to database numbers.


@dataclass(frozen=True)
class SplitRequest:
    """What the user named."""

    path: Path
    settings: EvaluationSettings = field(default_factory=EvaluationSettings)
    queries: Path | None = None  # The folder of query images, where it is not in the usual place.
    images: Path | None = None  # The folder of the images that a split file lists.


@dataclass(frozen=True)
class QuerySubset:
    """One line of results: some queries, and the right answers to them."""

    name: str
    queries: Sequence[int]  # The denominator.
    positives: Lookup
    junk: Lookup | None = None  # Taken out of a ranking before it is scored.


@dataclass(frozen=True)
class Positions:
    """Planar coordinates, float64. Images in different areas, such as cities, are never near each other."""

    database: np.ndarray
    queries: np.ndarray
    areas: tuple[np.ndarray, np.ndarray] | None = None

    def distances(self, query: int, matches: np.ndarray) -> np.ndarray:
        offsets = self.database.take(matches, axis=0) - self.queries[query]
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        if self.areas:
            distances[self.areas[0][matches] != self.areas[1][query]] = np.inf
        return distances

    def within(self, radius: float) -> Lookup:
        """The radius is inclusive."""
        order = np.argsort(self.database[:, 0])
        eastings, margin = self.database[order, 0], np.array([-1, 1]) * (radius + 1)

        def positives(query: int) -> np.ndarray:
            band = order[slice(*np.searchsorted(eastings, self.queries[query, 0] + margin))]
            return band[self.distances(query, band) <= radius]

        return positives


@dataclass(frozen=True)
class Split:
    protocol: str
    rule: str  # When a match is right, in words.
    database: list[Photo]
    queries: list[Photo]
    subsets: list[QuerySubset]  # The first is the headline.
    radius: float | None = None
    unit: Literal["m", "frames"] | None = None
    positions: Positions | None = None
    # Some protocols retrieve `overfetch` times as many results, then `keep(query, matches)` picks among them.
    overfetch: int = 1
    keep: Callable[[int, np.ndarray], np.ndarray] | None = None
    precision: Literal["trapezoid", "msls"] | None = None  # The kind of mAP, if the protocol has one.
    dropped: int = 0  # Queries that the protocol leaves out for having no positive.


def geotagged_split(
    protocol: str,
    database: Sequence[Path],
    queries: Sequence[Path],
    positions: Positions,
    settings: EvaluationSettings,
    own_radius: float = DEFAULT_RADIUS,
) -> Split:
    """Recall within a radius, where a query without a positive is a miss."""
    for paths, points in ((database, positions.database), (queries, positions.queries)):
        if len(unknown := np.flatnonzero(~np.isfinite(points).all(axis=1))):
            raise VprError(
                f"the position of {paths[unknown[0]]} is not a number; mend it, or remove the image"
            )
    radius = own_radius if settings.radius is None else settings.radius
    return Split(
        protocol,
        f"within {radius:g} m",
        [Photo(path) for path in database],
        [Photo(path) for path in queries],
        [QuerySubset("all", range(len(queries)), positions.within(radius))],
        radius,
        "m",
        positions,
    )


def listed_subset(
    name: str, positives: Sequence[Sequence[int]], junk: Sequence[Sequence[int]]
) -> QuerySubset:
    """Queries without a positive are left out, as the retrieval benchmarks do."""
    return QuerySubset(
        name,
        [query for query, listed in enumerate(positives) if len(listed)],
        lambda query: np.unique(np.array(positives[query], int)),
        lambda query: np.array(junk[query], int),
    )
