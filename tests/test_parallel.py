import time
import weakref
from contextlib import closing

import cv2
import numpy as np
import pytest

from vpr import Encoder, Settings, parallel
from vpr.config.evaluation import EvaluationSettings
from vpr.evaluation.workers.describer import describe_files
from vpr.evaluation.workers.pool import Pool
from vpr.parallel import BYTES_AHEAD, ahead, reserve
from vpr.sources.opening import open_source


def through_a_pool(work, items):
    with Pool(EvaluationSettings(threads=4)) as pool:
        yield from pool.map(work, items)


@pytest.mark.parametrize("spread", [ahead, through_a_pool])
def test_large_items_wait_their_turn_and_small_ones_do_not(spread):
    sizes, started = [1, 1, 1, *[2 * BYTES_AHEAD] * 6], set()

    def work(number):
        reserve(sizes[number])
        started.add(number)
        return number

    with closing(spread(work, range(len(sizes)))) as numbers:
        for expected in range(5):  # Leaving early must release those that wait.
            assert next(numbers) == expected
            while len(started) < 3:
                time.sleep(0.01)
            time.sleep(0.02)
            assert max(started) == max(expected, 2)


@pytest.mark.parametrize("reader", ["source", "evaluation"])
def test_images_that_fill_the_budget_are_decoded_one_at_a_time(tmp_path, monkeypatch, reader):
    for index in range(20):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.full((240, 320), index, np.uint8))
    alive, most, decode = weakref.WeakValueDictionary(), [], cv2.imdecode

    def counted(*arguments):
        alive[len(most)] = image = decode(*arguments)
        most.append(len(alive))
        return image

    monkeypatch.setattr(cv2, "imdecode", counted)
    monkeypatch.setattr(parallel, "BYTES_AHEAD", 240 * 320)
    if reader == "source":
        results = open_source(tmp_path)
    else:
        results = describe_files(
            Encoder.from_preset("fast", {"encoder.side": 160}), tmp_path.iterdir(), Settings()
        )
    for _ in results:
        time.sleep(0.005)
    assert len(most) == 20 and max(most) <= 2
