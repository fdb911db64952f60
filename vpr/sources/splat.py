"""The kernel of depth registration, apart so that other sources start without numba."""

import numpy as np

from vpr.features.jit import kernel


@kernel
def splat(
    depth: np.ndarray, transform: np.ndarray, pinhole: np.ndarray, distortion: np.ndarray, target: np.ndarray
) -> None:
    """Keep the nearest point that falls in each cell. The principal point counts from the image's corner."""
    k1, k2, p1, p2, k3 = distortion
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            metres = depth[row, column]
            x = (transform[0, 0] * column + transform[0, 1] * row + transform[0, 2]) * metres + transform[
                0, 3
            ]
            y = (transform[1, 0] * column + transform[1, 1] * row + transform[1, 2]) * metres + transform[
                1, 3
            ]
            z = (transform[2, 0] * column + transform[2, 1] * row + transform[2, 2]) * metres + transform[
                2, 3
            ]
            if metres <= 0 or z <= 0:
                continue
            x, y = x / z, y / z
            r2 = x * x + y * y
            gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            u = (x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) * pinhole[0] + pinhole[2]
            v = (y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)) * pinhole[1] + pinhole[3]
            if 0 <= u < target.shape[1] and 0 <= v < target.shape[0] and not 0 < target[int(v), int(u)] < z:
                target[int(v), int(u)] = z
