"""The answers for a frame's views as one answer, which speaks of real cameras."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from vpr.frame import Frame
from vpr.loops.panorama.cutting import camera_of, turn_of
from vpr.loops.result import Candidate, Result

_SHARP = 0.1  # Metres.


def between_cameras(candidate: Candidate, view: Frame) -> Candidate:
    """With the names and the poses of the real cameras, in place of their views'."""
    (_, ours), (sensor, theirs) = camera_of(view.sensor), camera_of(candidate.sensor)
    if sensor == candidate.sensor and not ours:
        return candidate
    constraint, pose = candidate.constraint, candidate.map_pose
    if pose is not None and view.camera and view.camera.body_from_camera is None:
        pose = pose @ turn_of(-ours)
    constraint = constraint and constraint.turned(turn_of(ours), turn_of(theirs))
    return replace(candidate, constraint=constraint, map_pose=pose, sensor=sensor)


def _sigma(candidate: Candidate) -> float:
    """Of its metric position, in metres."""
    information = candidate.constraint.information if candidate.constraint else None
    return math.inf if information is None else math.sqrt(np.linalg.inv(information)[:3, :3].trace())


def _merit(candidate: Candidate) -> tuple[float, ...]:
    has_edge = bool(candidate.constraint and candidate.constraint.body)
    return (
        candidate.map_pose is not None,
        has_edge,
        -_sigma(candidate),
        round(candidate.score, 2),
        candidate.agreement,
    )


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those of all the views, best first, and each earlier frame once."""
    frames: dict[object, Candidate] = {}
    for one in sorted(candidates, key=_merit, reverse=True):
        frames.setdefault((one.place.recording, one.place.id, one.place.stamp, one.sensor), one)
    return list(frames.values())


def _translated(view: Frame, result: Result) -> Result:
    seen = (*result.candidates, *filter(None, [result.best]))
    if all(camera_of(name)[0] == name for name in (view.sensor, *(one.sensor for one in seen))):
        return result
    candidates = tuple(between_cameras(one, view) for one in result.candidates)
    loop, best = next(iter(candidates), None), result.best and between_cameras(result.best, view)
    return replace(result, loop=loop, candidates=candidates, best=loop or best)


def lacks_pose(results: Iterable[Result]) -> bool:
    """One view's sharp pose serves for all. More would cost time, and pass for independent loops."""
    return not any(one.loop and _sigma(one.loop) < _SHARP for one in results)


def merged(views: Sequence[Frame], results: Sequence[Result]) -> Result:
    """The frame's result, from its views'. An ordinary frame is its own view, but may match a panorama's."""
    if len(results := list(map(_translated, views, results))) == 1:
        return results[0]

    def merit(result: Result) -> tuple[object, ...]:
        found = _merit(result.loop) if result.loop else (result.best.score if result.best else 0.0,)
        return result.loop is not None, *found, result.gate != "blank", result.gate != "stationary"

    chosen = max(results, key=merit)
    others = (one for result in results for one in result.candidates)
    frames = [one for one in ranked(others) if chosen.loop and one.place.id != chosen.loop.place.id]
    known = (result.localisation for result in reversed(results) if result.map_pose is not None)
    return replace(
        chosen,
        candidates=(chosen.loop, *frames) if chosen.loop else (),
        place=next((result.place for result in results if result.place), None),
        vector=next((result.vector for result in results if result.vector is not None), None),
        odometry_reset=any(result.odometry_reset for result in results),
        localisation=next(known, results[-1].localisation)._replace(vertex=results[-1].localisation.vertex),
    )
