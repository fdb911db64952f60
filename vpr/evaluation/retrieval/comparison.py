"""What several methods achieve on one data set, and what each costs."""

import timeit
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from vpr.config import Settings
from vpr.errors import VprError
from vpr.evaluation.retrieval.evaluate import Evaluation
from vpr.evaluation.retrieval.split import Split

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

SAMPLE = 16


@dataclass(frozen=True)
class MethodResult:
    name: str
    settings: Settings
    evaluation: Evaluation
    encode_milliseconds: float


def encode_milliseconds(encoder: "Encoder", split: Split) -> float:
    """On one thread: the median over some decoded database images of the best of three. Timed apart from
    the evaluation, which the cache and the other threads would distort."""
    times: list[float] = []
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for photo in split.database[:: max(1, len(split.database) // SAMPLE)]:
            with suppress(VprError):
                image = photo.read(encoder.preferred_side)
                times.append(min(timeit.repeat(partial(encoder.describe, image), number=1, repeat=3)))
    cv2.setNumThreads(threads)
    return 1000 * float(np.median(times)) if times else np.nan
