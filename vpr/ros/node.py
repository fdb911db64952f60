"""The node's life: warm up, subscribe, report, and save when told to stop."""

import signal
import time
from collections.abc import Callable
from functools import cache, partial

from vpr.errors import VprError
from vpr.frame import Frame
from vpr.jobs.live import Stream
from vpr.jobs.realtime import prepare_for_real_time
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Result
from vpr.ros.health import Health
from vpr.ros.link import Middleware
from vpr.ros.localisation import Hints, PoseOutputs
from vpr.ros.outputs import Outputs
from vpr.ros.topics import choose_inputs
from vpr.sources.assembly import PendingFrame

_TICK = 0.2


def run_node(link: Middleware, detector: LoopDetector) -> None:
    """Until SIGINT or SIGTERM. A second signal does not interrupt the saving: launchers send several."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    link.adopt(detector.settings)
    # A calibration repeats its notes for each frame.
    topics, named, calibrations = choose_inputs(link, detector.settings.source, cache(link.warn))
    outputs, poses = Outputs(link, detector), PoseOutputs(link, detector)
    link.info("preparing; the first start after installing compiles kernels, which can take a minute")
    prepare_for_real_time(detector)

    def publish(pending: PendingFrame, frame: Frame, result: Result) -> None:
        poses.publish(pending.message.header.stamp, stream.odometry_frame, frame, result)
        outputs.publish(pending, frame, result)

    stream = Stream(detector, publish, calibrations)
    health = Health(stream, topics, named, link.warn)
    try:
        for role, topic in reversed(topics.items()):  # Images last, so that the first has its companions.
            link.subscribe(role, topic, stream)
        link.subscribe("odometry", link.resolve("initialpose"), Hints(stream, link.info))
        link.serve("save_map", partial(_answer, stream.save))
        link.serve("reset", partial(_answer, stream.reset))  # Last: launch/vpr_play waits for it.
        link.info(_describe_map(detector))
        link.info("ready: " + ", ".join(f"{role} on {topic}" for role, topic in topics.items()))
        checked = 0.0
        while not signals and link.spin(_TICK):
            outputs.publish_markers(stream.odometry_frame)
            if time.monotonic() - checked > 1 - _TICK / 2:
                checked = time.monotonic()
                outputs.publish_health(*health.check())
                poses.publish_path()
    finally:
        stream.close()
    link.info(
        "{processed} of {received} frames processed, {dropped} dropped, {loops} loops".format_map(
            health.check()[1]
        )
    )
    if detector.database.evicted:
        link.info(f"{detector.database.evicted} places were evicted; see database.capacity")
    if detector.database.path and not detector.database.read_only:
        link.info(stream.save())


def _describe_map(detector: LoopDetector) -> str:
    database = detector.database
    if database.path is None:
        return "there is no map file, so the places end with the node"
    return (
        f"{'only reading' if database.read_only else 'adding to'} {database.path}, of {len(database)} places"
    )


def _answer(action: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, action()
    except VprError as error:
        return False, str(error)
