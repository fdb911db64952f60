"""The keyframe gate, and progress: distance as the camera sees it, whatever the frame rate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vpr.config.loops import LoopSettings
from vpr.features.image import resize, to_grey
from vpr.features.landmarks import Landmarks
from vpr.geometry import invert, rotation_angle
from vpr.loops.result import GateReason
from vpr.matching.alignment import Matcher

_UNRELATED = 0.15  # An agreement below this says nothing more about how far the camera went.
LONGEST_STEP = -math.log(_UNRELATED)
_CELLS_PER_PROGRESS = 20.0
SAME_VIEW = 0.6  # More than the robot's own body can account for.
_SAME_PIXELS = 0.995
_STILL_METRES, _STILL_RADIANS = 0.005, 0.005


@dataclass(frozen=True, eq=False, slots=True)
class Keyframe:
    landmarks: Landmarks
    glimpse: np.ndarray | None = None
    pose: np.ndarray | None = None


class Step(NamedTuple):
    progress: float = LONGEST_STEP
    slide: complex = (
        1  # Of the picture, in widths. Where the view breaks off, it is taken to have turned away.
    )


def glimpse(image: np.ndarray) -> np.ndarray:
    """A tiny copy with zero mean and unit length, which averages sensor noise away even in the dark."""
    tiny = to_grey(resize(image, (80, 60))).astype(np.float32)
    return cv2.normalize(tiny - tiny.mean(), tiny).ravel()


def step_from(last: Keyframe, now: Keyframe, matcher: Matcher, settings: LoopSettings) -> Step | GateReason:
    """The progress made since the last keyframe, or why this frame is not one."""
    agreement, shift, slide, *_ = matcher.align(last.landmarks)
    share = min(1.0, agreement / math.sqrt(max(matcher.coverage, 0.05)))  # Of what its texture allows.
    if settings.keyframe_shift and (verdict := _stillness(last, now, share, shift, settings)):
        return verdict
    # A pan keeps the agreement high for long, so it counts by how far the view has slid.
    slid = shift / _CELLS_PER_PROGRESS * (share > SAME_VIEW)
    if share <= _UNRELATED:
        return Step()
    return Step(min(LONGEST_STEP, max(-math.log(share), slid)), slide / matcher.landmarks.grid.shape[1])


def _stillness(
    last: Keyframe, now: Keyframe, share: float, shift: float, settings: LoopSettings
) -> GateReason | None:
    if share > SAME_VIEW and shift < settings.keyframe_shift:
        return GateReason(
            "stationary", "the view has moved {:.2f} cells of {:.2f}", shift, settings.keyframe_shift
        )
    if last.glimpse is not None and (likeness := float(last.glimpse @ now.glimpse)) > _SAME_PIXELS:
        return GateReason("stationary", "the pixels correlate at {:.3f}, over {:.3f}", likeness, _SAME_PIXELS)
    # People and traffic can change most of a parked robot's view.
    if settings.use_odometry and share > 2 * _UNRELATED and last.pose is not None and now.pose is not None:
        moved = invert(last.pose) @ now.pose
        metres = float(np.linalg.norm(moved[:3, 3]))
        turned = rotation_angle(moved) >= _STILL_RADIANS or shift >= 2 * settings.keyframe_shift
        if metres < _STILL_METRES and not turned:
            return GateReason(
                "stationary", "the odometry has moved {:.3f} m of {:.3f}", metres, _STILL_METRES
            )
    return None
