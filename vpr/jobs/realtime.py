"""Readying a process that answers frames as they come."""

import gc

import cv2
from threadpoolctl import threadpool_limits

from vpr.loops.detector import LoopDetector


def prepare_for_real_time(detector: LoopDetector) -> None:
    detector.warm_up()
    # The rest of the robot needs the other cores, and a full collection would hold up a frame.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    gc.freeze()
