"""What is done to local descriptors before they are aggregated: another root, and PCA."""

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.normalise import signed_power, unit
from vpr.features import landmarks
from vpr.features.landmarks import Landmarks
from vpr.features.local import LocalFeatures
from vpr.features.projection import ROW_WEIGHT, fit_projection


def rooted(descriptors: np.ndarray, root: float) -> np.ndarray:
    """From RootSIFT to SIFT raised to `root`, at length 1."""
    return descriptors if root == 0.5 else unit(signed_power(descriptors, 2 * root))


def fit_embedding(descriptors: np.ndarray, settings: EncoderSettings) -> np.ndarray:
    """The projection, which landmarks need even if the descriptors are not reduced."""
    reduced = settings.local_dimensions < descriptors.shape[1]
    rows = settings.local_dimensions + (not settings.local_row) if reduced else 0
    return fit_projection(descriptors, max(rows, settings.landmark_dimensions))


def embed(
    features: LocalFeatures, root: float, projection: np.ndarray | None, settings: EncoderSettings
) -> np.ndarray:
    descriptors = rooted(features.descriptors, root)
    if projection is None or settings.local_dimensions >= descriptors.shape[1]:
        return descriptors
    heights = features.positions[:, 1] if settings.local_row else None
    return _reduce(descriptors, heights, projection, settings.local_dimensions)


def _reduce(
    descriptors: np.ndarray, heights: np.ndarray | None, projection: np.ndarray, size: int
) -> np.ndarray:
    axes = projection[1 : size + (heights is None)].T
    reduced = unit(descriptors @ axes - projection[0] @ axes)
    if heights is None:
        return reduced
    return unit(np.column_stack([reduced, (ROW_WEIGHT * (heights - 0.5)).astype(np.float32)]))


def landmark_size(projection: np.ndarray, settings: EncoderSettings) -> int:
    return min(settings.landmark_dimensions, len(projection) // 32 * 32)


def grid_landmarks(
    features: LocalFeatures, projection: np.ndarray, settings: EncoderSettings
) -> Landmarks | None:
    root, size = settings.roots[0], landmark_size(projection, settings)
    if features.grid is None or not size:
        return None
    every = landmarks.spacing(features.grid.size)
    cells = features.grid[::every, ::every]
    chosen = cells[cells >= 0]
    descriptors = rooted(features.descriptors[chosen], root)
    reduced = _reduce(descriptors, features.positions[chosen, 1], projection, size)
    grid = np.zeros((*cells.shape, size), np.int8)
    grid[cells >= 0] = np.rint(landmarks.LENGTH * reduced).clip(-landmarks.LIMIT, landmarks.LIMIT)
    if settings.features == "dense":  # A network has discounted the light already.
        landmarks.centre(grid)
    return Landmarks(grid)
