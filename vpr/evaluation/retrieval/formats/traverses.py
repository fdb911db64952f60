"""Two traverses of one route, aligned frame by frame: Gardens Point, Nordland."""

import math

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import folder_pair, image_pair
from vpr.evaluation.retrieval.split import Lookup, QuerySubset, Split, SplitRequest
from vpr.evaluation.workers.describer import Photo


def recognises(request: SplitRequest) -> bool:
    return folder_pair(request) is not None


def read(request: SplitRequest) -> Split:
    database, queries = image_pair(request)
    settings = request.settings
    if len(queries) != math.ceil(len(database) / settings.stride):
        raise VprError(
            f"{len(database)} database images and {len(queries)} queries, without positions, cannot be"
            " aligned by frame; name them @east@north@.jpg, give equal counts, or set evaluation.stride"
        )

    def between(nearest: int, farthest: int) -> Lookup:
        def frames(query: int) -> np.ndarray:
            centre = query * settings.stride
            near = np.arange(max(0, centre - farthest), min(len(database), centre + farthest + 1))
            return near[abs(near - centre) >= nearest]

        return frames

    rule, junk = f"within {settings.tolerance} frames", None
    if settings.ignore > settings.tolerance:
        rule += f", ignoring others within {settings.ignore}"
        junk = between(settings.tolerance + 1, settings.ignore)
    return Split(
        "traverses",
        rule,
        [Photo(path) for path in database],
        [Photo(path) for path in queries],
        [QuerySubset("all", range(len(queries)), between(0, settings.tolerance), junk)],
        settings.tolerance,
        "frames",
    )
