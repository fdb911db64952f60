"""Where each lens model puts a ray. Undistorting an image needs only this direction."""

from collections.abc import Sequence

import cv2
import numpy as np

from vpr.camera import LensModel


def project(model: LensModel, coefficients: Sequence[float], rays: np.ndarray) -> np.ndarray:
    """N rays as N points that the camera matrix takes to pixels. `coefficients` has its full length."""
    x, y, z = rays.T
    radius = np.maximum(np.hypot(x, y), 1e-12)
    length = np.hypot(radius, z)
    if model == "pinhole":
        return _distorted(rays[:, :2] / np.maximum(z, 1e-3)[:, None], coefficients)
    if model == "equirectangular":
        return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
    if model == "omni":
        xi, *rest = coefficients
        return _distorted(rays[:, :2] / (z + xi * length)[:, None], [*rest, *[0.0] * 10])
    if model == "fisheye":
        angle = np.arctan2(radius, z)
        gain = angle * np.polyval([*coefficients[::-1], 1], angle**2) / radius
    elif model == "double_sphere":
        xi, alpha = coefficients
        shifted = z + xi * length
        gain = 1 / (alpha * np.hypot(radius, shifted) + (1 - alpha) * shifted)
    elif model == "eucm":
        alpha, beta = coefficients
        gain = 1 / (alpha * np.sqrt(beta * radius**2 + z**2) + (1 - alpha) * z)
    else:
        field = max(abs(coefficients[0]), 1e-6)
        gain = np.arctan2(2 * radius * np.tan(field / 2), z) / (field * radius)
    return rays[:, :2] * gain[:, None]


def _distorted(flat: np.ndarray, coefficients: Sequence[float]) -> np.ndarray:
    """OpenCV's model. Its `projectPoints` also works out a Jacobian, too large for a whole image."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = coefficients
    x, y = flat.T
    r2 = x * x + y * y
    gain = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    across = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
    down = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2)
    turn = cv2.Rodrigues(np.array([0, -tilt_y, 0.0]))[0] @ cv2.Rodrigues(np.array([-tilt_x, 0, 0.0]))[0]
    onto_sensor = np.array([[turn[2, 2], 0, -turn[0, 2]], [0, turn[2, 2], -turn[1, 2]], [0, 0, 1]]) @ turn
    tilted = np.column_stack([across, down, np.ones(len(flat))]) @ onto_sensor.T
    return tilted[:, :2] / tilted[:, 2:]
