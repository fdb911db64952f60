import numpy as np

import vpr


def drive(images, overrides=None, **columns):
    """One detector's results; each keyword is a function from the frame's number to that argument."""
    with vpr.LoopDetector.from_preset("fast", overrides) as detector:
        return [
            detector.process(image, **{name: value(i) for name, value in columns.items()})
            for i, image in enumerate(images)
        ]


def loops(results):
    return {result.id: result.loop.match_id for result in results if result.loop}


def found(results, start, length):
    """The share of a revisit that closes loops with the start of the run. None may be false."""
    closed = loops(results)
    assert all(abs(query - start - match) <= 2 for query, match in closed.items()), closed
    return len(closed) / length


def judged(stream, **columns):
    """A stream's recall and its false loops."""
    closed = loops(drive(stream.images(), **columns))
    return stream.judge(np.array(list(closed), int), np.array(list(closed.values()), int))
