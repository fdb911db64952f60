"""graph.g2o and odometry.tum, written as the frames come."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vpr.config.graph import GraphSettings
from vpr.frame import Frame, FrameId
from vpr.geometry import invert, pose_vector, rotation_angle
from vpr.loops.result import Candidate

# g2o's rotation error is the quaternion's vector part, which is half the angle; GTSAM's is the angle.
WEIGHTS = {"g2o": np.array([1.0, 1, 1, 4, 4, 4]), "gtsam": np.ones(6)}
_UNKNOWN_MOTION = 1e6  # Metres: slackens the edge across a reset.
_LEAST_MOTION = 0.01  # Metres: keeps the weight of an edge finite when the robot stood still.


def pose_text(pose: np.ndarray) -> str:
    return "{:.6f} {:.6f} {:.6f} {:.9f} {:.9f} {:.9f} {:.9f}".format(*pose_vector(pose).tolist())


def write_tum(path: Path, stamps: Iterable[float], poses: Iterable[np.ndarray]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{stamp} {pose_text(pose)}\n" for stamp, pose in zip(stamps, poses, strict=True))


class GraphWriter:
    """A vertex has its frame's id. Each is followed by its odometry edge, then by its loop edge if any."""

    def __init__(self, folder: Path, settings: GraphSettings) -> None:
        self._settings = settings
        self._graph = (folder / "graph.g2o").open("w", encoding="utf-8")
        self._trajectory = (folder / "odometry.tum").open("w", encoding="utf-8")
        self._last: tuple[FrameId | None, np.ndarray] | None = None
        self.vertices = self.loop_edges = 0

    def add_frame(self, frame: Frame, is_vertex: bool, odometry_reset: bool) -> None:
        assert frame.pose is not None
        text = pose_text(frame.pose)
        self._trajectory.write(f"{frame.id if frame.stamp is None else frame.stamp} {text}\n")
        if not is_vertex:
            return
        self._graph.write(f"VERTEX_SE3:QUAT {frame.id} {text}\n")
        if self._last:
            step = invert(self._last[1]) @ frame.pose
            # A variance in proportion to the motion makes the graph independent of the frame rate.
            motion = max(
                _LEAST_MOTION,
                math.hypot(*step[:3, 3]) + rotation_angle(step),
                _UNKNOWN_MOTION * odometry_reset,
            )
            sigmas = self._settings.translation_sigma, math.radians(self._settings.rotation_sigma)
            self._edge(self._last[0], frame.id, step, motion * np.square(sigmas).repeat(3))
        self._last = frame.id, frame.pose
        self.vertices += 1

    def add_loop(self, frame: Frame, loop: Candidate, body_from_camera: np.ndarray) -> None:
        """Move a metric constraint from the camera to the body."""
        assert loop.constraint and loop.constraint.has_scale and loop.constraint.information is not None
        rotation, lever = body_from_camera[:3, :3], body_from_camera[:3, 3]
        adjoint = np.kron(np.eye(2), rotation)
        adjoint[:3, 3:] = np.cross(lever, rotation.T).T
        covariance = adjoint @ np.linalg.inv(loop.constraint.information) @ adjoint.T
        step = body_from_camera @ loop.constraint.pose @ invert(body_from_camera)
        self._edge(loop.match_id, frame.id, step, covariance.diagonal())
        self.loop_edges += 1

    def _edge(self, start: object, end: object, step: np.ndarray, variances: np.ndarray) -> None:
        # Only the diagonal: GTSAM's reader does not reorder the blocks beside it.
        diagonal = (WEIGHTS[self._settings.convention] / variances).tolist()
        triangle = " ".join(f"{value:.6g}" + " 0" * (5 - row) for row, value in enumerate(diagonal))
        self._graph.write(f"EDGE_SE3:QUAT {start} {end} {pose_text(step)} {triangle}\n")

    def close(self) -> None:
        with self._graph, self._trajectory:
            pass
