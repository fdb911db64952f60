"""The record of one remembered place."""

import math
from dataclasses import dataclass

import numpy as np

from vpr.frame import FrameId
from vpr.geometry import GpsFix


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    id: FrameId  # The caller's own, else the frame's position in its recording.
    recording: str
    stamp: float | None = None
    pose: np.ndarray | None = None
    gps: GpsFix | None = None
    name: str = ""
    travelled: float = math.nan  # Metres of odometry since the recording began.
    progress: float = 0.0  # How much the view has changed since the recording began.
    key: int = -1  # Given by the database: rises with every place and is never reused.
