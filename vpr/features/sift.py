"""RootSIFT at difference-of-Gaussian keypoints, with their scale and orientation."""

from collections.abc import Sequence

import cv2
import numpy as np

from vpr.features.image import rotate
from vpr.features.local import FeatureSource, LocalFeatures

_REACH = 5.3  # From a keypoint to the farthest corner of its descriptor, in OpenCV's keypoint sizes.


class KeypointSift(FeatureSource):
    dimension = 128
    has_keypoints = True

    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        return [self._extract(grey, roll) for grey in images]

    def _extract(self, grey: np.ndarray, roll: float) -> LocalFeatures:
        # Half of OpenCV's contrast threshold, which leaves a small or dark image few keypoints.
        sift = cv2.SIFT.create(self.settings.keypoints, contrastThreshold=0.02)
        keypoints, histograms = sift.detectAndCompute(rotate(grey, roll) if roll else grey, None)
        frames = np.array([(*point.pt, point.size, point.angle) for point in keypoints]).reshape(-1, 4)
        histograms = histograms if keypoints else np.empty((0, self.dimension), np.float32)
        if self.mask is not None:
            clear = cv2.resize(self.mask, grey.shape[::-1], interpolation=cv2.INTER_AREA) // 255
            room = cv2.distanceTransform(rotate(clear, roll) if roll else clear, cv2.DIST_L2, 5)
            kept = room[frames[:, 1].astype(int), frames[:, 0].astype(int)] > _REACH * frames[:, 2]
            frames, histograms = frames[kept], histograms[kept]
        descriptors = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))
        return LocalFeatures(descriptors, (frames[:, :2] + 0.5) / grey.shape[::-1], *frames[:, 2:].T)
