"""Depth from one camera as another camera sees it."""

from typing import NamedTuple

import numpy as np

from vpr.camera import Camera
from vpr.sources.camera_info import CameraInfo

_COARSER = 0.7  # Than the depth camera's resolution, so that its pixels leave no gaps.


class Registration(NamedTuple):
    """Both cameras are pinholes, and the depth camera has no distortion."""

    depth_info: CameraInfo
    camera_from_depth: np.ndarray

    def apply(self, depth: np.ndarray, camera: Camera, shape: tuple[int, ...]) -> np.ndarray:
        """The result covers the image at a resolution of its own."""
        from vpr.sources.splat import splat

        source = self.depth_info.fitted(depth.shape).matrix
        size = np.ceil(np.array(shape[1::-1]) * min(1, _COARSER * source[0, 0] / camera.matrix[0, 0])).astype(
            int
        )
        scale = size / shape[1::-1]
        pinhole = np.array([*camera.matrix.diagonal()[:2] * scale, *(camera.matrix[:2, 2] + 0.5) * scale])
        registered = np.zeros(size[::-1], np.float32)
        transform = np.column_stack(
            [self.camera_from_depth[:3, :3] @ np.linalg.inv(source), self.camera_from_depth[:3, 3]]
        )
        splat(depth, transform, pinhole, np.append(camera.distortion, np.zeros(5))[:5], registered)
        return registered
