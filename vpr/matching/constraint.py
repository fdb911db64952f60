"""What geometry says about two views."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from vpr.geometry import adjoint, invert


class Edge(NamedTuple):
    pose: np.ndarray  # 4x4
    information: np.ndarray  # 6x6, translation (m) then rotation (rad), perturbed on the right.


@dataclass(frozen=True, eq=False, slots=True)
class Constraint:
    """The query camera's pose in the matched camera's optical frame."""

    pose: np.ndarray  # 4x4. Without scale, the translation is a unit direction, or zero if there is none.
    has_scale: bool
    inliers: int
    information: np.ndarray | None  # As an `Edge` has it.
    # Each camera in its own body; None unless it is known and the motion bears it out.
    body_from_camera: np.ndarray | None = None
    place_mount: np.ndarray | None = None

    @property
    def body(self) -> Edge | None:
        """The query's body in the matched place's body."""
        if self.information is None or self.body_from_camera is None or self.place_mount is None:
            return None
        camera_from_body = invert(self.body_from_camera)
        change = adjoint(camera_from_body)
        return Edge(self.place_mount @ self.pose @ camera_from_body, change.T @ self.information @ change)

    def turned(self, query: np.ndarray, place: np.ndarray) -> "Constraint":
        """Between two other frames, in which the cameras have these poses."""
        change, mounts = adjoint(invert(query)), ((self.body_from_camera, query), (self.place_mount, place))
        information = None if self.information is None else change.T @ self.information @ change
        moved = replace(self, pose=place @ self.pose @ invert(query), information=information)
        return moved.mounted(*(None if mount is None else mount @ invert(turn) for mount, turn in mounts))

    def mounted(self, query: np.ndarray | None, place: np.ndarray | None) -> "Constraint":
        return replace(self, body_from_camera=query, place_mount=place)


class Finding(Enum):
    CONFIRMED = "confirmed"  # One rigid motion explains the two views.
    CONTRADICTED = "contradicted"  # They match well in part, but are not views of one rigid scene.
    UNKNOWN = "unknown"  # There are too few matches to tell, or there is no calibration.


class Measurement(NamedTuple):
    finding: Finding = Finding.UNKNOWN
    constraint: Constraint | None = None  # Views may be confirmed and yet too vague for one.
