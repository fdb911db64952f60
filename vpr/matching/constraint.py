"""The measured pose between two views."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, slots=True)
class Constraint:
    """The query camera's pose in the matched camera's optical frame."""

    pose: np.ndarray  # 4x4. Without scale, the translation is a unit direction, or zero if there is none.
    has_scale: bool
    inliers: int
    information: np.ndarray | None  # 6x6, translation (m) then rotation (rad), perturbed on the right.
    # The mount that makes it an edge between bodies; None unless it is known and the motion bears it out.
    body_from_camera: np.ndarray | None = None
