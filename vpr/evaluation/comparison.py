"""What several methods achieve on one data set, and what each costs."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from vpr.config import Settings
from vpr.errors import VprError
from vpr.evaluation.retrieval import Evaluation
from vpr.evaluation.split import Split

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

SAMPLE = 16


@dataclass(frozen=True)
class Entry:
    name: str
    settings: Settings
    evaluation: Evaluation
    encode_milliseconds: float

    @property
    def search_milliseconds(self) -> float:
        """For each query, re-ranking included, on all the threads in use."""
        seconds = self.evaluation.seconds
        return 1000 * (seconds["search"] + seconds.get("rerank", 0)) / len(self.evaluation.rankings)


def encode_milliseconds(encoder: "Encoder", split: Split) -> float:
    """The median over some database images, decoded beforehand, on one thread. Timed apart from the
    evaluation, which the cache and the other threads would distort."""
    times: list[float] = []
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for photo in split.database[:: max(1, len(split.database) // SAMPLE)]:
            with suppress(VprError):
                image = photo.read(encoder.preferred_side)
                if not times:
                    encoder.describe(image)  # Compiles.
                start = time.perf_counter()
                encoder.describe(image)
                times.append(time.perf_counter() - start)
    cv2.setNumThreads(threads)
    return 1000 * float(np.median(times)) if times else np.nan
