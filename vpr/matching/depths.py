"""Depths for a frame's keypoints, from a depth image, a stereo pair or the caller's own points."""

import numpy as np

from vpr.features.jit import kernel
from vpr.frame import Frame
from vpr.matching import views
from vpr.matching.features import Depths, Features
from vpr.matching.stereo import disparities

_DISPARITY_SIGMA = 0.3  # Pixels.
_DISPARITY_REACH = 0.2  # Of the image's width.
_DEPTH_EDGE = 0.1  # A keypoint whose surroundings differ by this share of its depth has no one depth.
_OWN_SHARE = (
    0.01  # What a depth errs by in any case, since the keypoint does not lie exactly where it was taken.
)
_SHARED_SCALE, _SHARED_OFFSET = (
    0.01,
    0.5,
)  # What a slightly wrong calibration adds: a share, and sigmas of one.
_AROUND = ((0, 0), (-2, -2), (2, 2), (2, -2), (-2, 2))
_NEIGHBOURS = 4
_POINT_REACH = 0.1  # Radians.


def has_range(frame: Frame) -> bool:
    return frame.depth is not None or frame.points is not None or is_stereo(frame)


def is_stereo(frame: Frame) -> bool:
    """Whether its depths come from a calibrated pair."""
    camera = frame.camera
    has_pair = camera and camera.right and camera.left_from_right is not None and frame.right is not None
    return frame.depth is None and frame.points is None and bool(has_pair)


def measure_depths(
    frame: Frame, flat: Features, noise: float, left_from_right: np.ndarray | None
) -> Features:
    """The right image is used if `left_from_right` is given."""
    assert frame.camera
    spread: np.ndarray | float = 0.0
    if frame.depth is not None:
        pixels = flat.keypoints.pixels
        if (source := views.real_pixels(frame.camera, frame.image)) is not None:
            columns, rows = np.rint(pixels).astype(int).T
            pixels = source[rows, columns].astype(float)
        inverse = _sampled(np.require(frame.depth, None, ["C", "W"]), pixels, *flat.size)
    elif frame.points is not None:
        inverse, spread = _interpolated(frame.points, flat.table[:, :2])
    elif is_stereo(frame) and left_from_right is not None:
        inverse, noise = _from_stereo(frame, flat, left_from_right)
    else:
        return flat
    known = np.isfinite(inverse)
    weights = np.where(known, (noise**2 + (_OWN_SHARE * inverse) ** 2 + spread**2) ** -0.5, 0)
    shared = np.array([[_SHARED_SCALE**2, 0], [0, (_SHARED_OFFSET * noise) ** 2]])
    return flat.with_depths(Depths(np.where(known, inverse, 0), weights, shared))


@kernel
def _sampled(depth: np.ndarray, pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """The depth image shows what the real image does, at any resolution. NaN where it is unknown."""
    inverse, found = np.full(len(pixels), np.nan), np.empty(len(_AROUND))
    for i in range(len(pixels)):
        known = True
        for k, (across, down) in enumerate(_AROUND):
            x, y = (pixels[i, 0] + across + 0.5) / width, (pixels[i, 1] + down + 0.5) / height
            inside = 0 <= x < 1 and 0 <= y < 1
            found[k] = depth[int(y * depth.shape[0]), int(x * depth.shape[1])] if inside else 0
            known &= 0 < found[k] < np.inf
        # Opposite corners average out on a slope, however steep, and do not across an edge.
        bend = max(abs(found[1] + found[2] - 2 * found[0]), abs(found[3] + found[4] - 2 * found[0]))
        if known and bend < _DEPTH_EDGE * found[0]:
            inverse[i] = 1 / found[0]
    return inverse


def _interpolated(points: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverse depths from the points that are seen nearest to each ray, and how much those disagree."""
    from scipy.spatial import KDTree

    points = points[np.isfinite(points).all(axis=1) & (points[:, 2] > 0)].astype(float)
    seen = points[:, :2] / points[:, 2:]
    in_view = (np.abs(seen) <= np.abs(rays).max(axis=0, initial=0) + _POINT_REACH).all(axis=1)
    if in_view.sum() < _NEIGHBOURS:
        return np.full(len(rays), np.nan), np.zeros(len(rays))
    distances, chosen = KDTree(seen[in_view], balanced_tree=False).query(rays, _NEIGHBOURS)
    found, weights = 1 / points[in_view, 2][chosen], 1 / (distances + 0.002)
    inverse = np.average(found, axis=1, weights=weights)
    spread = np.sqrt(np.average((found - inverse[:, None]) ** 2, axis=1, weights=weights))
    # A ray beyond the points gets their depth with too little spread; distance stands in for the slope.
    return np.where(distances[:, -1] < _POINT_REACH, inverse, np.nan), spread + distances[:, 0] * inverse


def _from_stereo(frame: Frame, flat: Features, left_from_right: np.ndarray) -> tuple[np.ndarray, float]:
    """Inverse depths, and their sigma."""
    assert frame.camera and frame.camera.right and frame.right is not None
    factor = views.reduction(frame.image)
    both = (
        views.reduced(frame.image, frame.camera, factor),
        views.reduced(frame.right, frame.camera.right, factor),
    )
    view, other, baseline = views.rectified(*both, left_from_right)
    rays = np.column_stack([flat.table[:, :2], np.ones(len(flat))]) @ view.rotation
    left, right, pixels = (
        view.image,
        other.image,
        rays[:, :2] / rays[:, 2:].clip(0.1) * view.focal + view.centre,
    )
    # Turn the pair so that the second camera is on the right, wherever it is mounted.
    if abs(baseline[1]) > abs(baseline[0]):
        left, right, pixels = left.T, right.T, pixels[:, ::-1]
    if baseline.sum() < 0:
        left, right, pixels = left[:, ::-1], right[:, ::-1], pixels * [-1, 1] + [left.shape[1] - 1, 0]
    found = disparities(left.copy(), right.copy(), pixels.copy(), int(_DISPARITY_REACH * left.shape[1]))
    span = np.abs(baseline[:2] * view.focal).max()
    return np.where(np.isinf(found), np.nan, found.clip(0)) * rays[:, 2] / span, _DISPARITY_SIGMA / span
