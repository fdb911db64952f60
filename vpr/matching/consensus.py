"""A rough pose from points and their images, most of which may be false: P3P in RANSAC.

OpenCV's takes half a millisecond on the easiest input, and cannot allow for uncertain depths.
"""

import math

import numpy as np

from vpr.features.jit import float_kernel, inline

_FEWEST_DRAWS, _THOROUGH_DRAWS, _MOST_DRAWS = 24, 400, 2000
_TOLERANCE = 0.005  # Radians, beyond twice the keypoint's own sigma.
Vector = tuple[float, float, float]


@float_kernel
def consensus(table: np.ndarray, attempt: int) -> tuple[np.ndarray, float]:
    """The pose that takes points onto rays, and its score: at most one for each.

    `table` has a column for each match, the likeliest first: the point, how far its depth may move it, and
    the ray's x, y and sigma. The points are in the frame of a camera that sees them much as the other does.
    """
    count, best, most = table.shape[1], np.eye(4), 0.0
    pose, state, draw, needed = np.eye(4), np.uint64(attempt + 1), 0, _MOST_DRAWS
    chosen, stretches = np.zeros(3, np.int64), np.ones(3)
    while draw < needed and count >= 3:
        draw += 1
        for k in range(3):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            chosen[k] = int(state >> np.uint64(40)) % min(count, 32 + count * draw // 100)
            # Other starts reach the other solutions, such as a plane's mirrored tilt.
            stretches[k] = 1 + draw % 2 * (int(state >> np.uint64(32)) % 256 - 128) / 400
        score = _score(table, pose) if _solve(table, chosen, stretches, pose) else 0.0
        if score > most:
            best, pose, most = pose, best, score
            needed = int(
                min(_MOST_DRAWS, (_THOROUGH_DRAWS if attempt else _FEWEST_DRAWS) + 8 * (count / score) ** 3)
            )
    return best, most


@float_kernel
def _score(table: np.ndarray, pose: np.ndarray) -> float:
    across, down, ahead, score = _vector(pose.T, 0, 0), _vector(pose.T, 0, 1), _vector(pose.T, 0, 2), 0.0
    for i in range(np.uintp(table.shape[1])):
        point, slide, (x, y, sigma) = _vector(table, 0, i), _vector(table, 3, i), _vector(table, 6, i)
        z, dz = _dot(ahead, point) + pose[2, 3], _dot(ahead, slide)
        u, du = _dot(across, point) + pose[0, 3] - x * z, _dot(across, slide) - x * dz
        v, dv = _dot(down, point) + pose[1, 3] - y * z, _dot(down, slide) - y * dz
        allowed = (max(z, 1e-9) * (_TOLERANCE + 2 * sigma)) ** 2
        stretched = allowed + du * du + dv * dv
        score += max(0.0, 1 - ((u * u + v * v) * stretched - (u * du + v * dv) ** 2) / (stretched * allowed))
    return score


@inline
def _vector(table: np.ndarray, row: int, column: int) -> Vector:
    return table[row, column], table[row + 1, column], table[row + 2, column]


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _unit(a: Vector) -> Vector:
    return _times(a, 1 / math.sqrt(_dot(a, a) + 1e-30))


@inline
def _ray(table: np.ndarray, column: int) -> Vector:
    return _unit((table[6, column], table[7, column], 1.0))


@inline
def _axes(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    first = _unit(_minus(b, a))
    second = _unit(_cross(first, _minus(c, a)))
    return first, second, _cross(first, second)


@inline
def _row(axes: tuple[Vector, Vector, Vector], row: int) -> Vector:
    return axes[0][row], axes[1][row], axes[2][row]


@float_kernel
def _solve(table: np.ndarray, chosen: np.ndarray, stretches: np.ndarray, pose: np.ndarray) -> bool:
    """Of the up to four poses, the one that Newton's method reaches from the points' stretched distances."""
    i, j, k = chosen[0], chosen[1], chosen[2]
    a, b, c = _vector(table, 0, i), _vector(table, 0, j), _vector(table, 0, k)
    p, q, r = _ray(table, i), _ray(table, j), _ray(table, k)
    ab, bc, ca = (
        _dot(_minus(a, b), _minus(a, b)),
        _dot(_minus(b, c), _minus(b, c)),
        _dot(_minus(c, a), _minus(c, a)),
    )
    pq, qr, rp = _dot(p, q), _dot(q, r), _dot(r, p)
    if min(ab, bc, ca) < 1e-12 or max(pq, qr, rp) > 1 - 1e-5:
        return False
    x, y = stretches[0] * math.sqrt(_dot(a, a)), stretches[1] * math.sqrt(_dot(b, b))
    z, settled = stretches[2] * math.sqrt(_dot(c, c)), False
    for _ in range(10):
        # The law of cosines for each side, and half its derivatives.
        xy, yx, yz, zy, zx, xz = x - y * pq, y - x * pq, y - z * qr, z - y * qr, z - x * rp, x - z * rp
        f, g, h = x * xy + y * yx - ab, y * yz + z * zy - bc, z * zx + x * xz - ca
        settled = abs(f) < 1e-3 * ab and abs(g) < 1e-3 * bc and abs(h) < 1e-3 * ca
        determinant = 2 * (xy * yz * zx + yx * zy * xz)
        if settled or abs(determinant) < 1e-18:
            break
        x -= (f * yz * zx - g * yx * zx + h * yx * zy) / determinant
        y -= (g * zx * xy - h * zy * xy + f * zy * xz) / determinant
        z -= (h * xy * yz - f * xz * yz + g * xz * yx) / determinant
    if not settled or min(x, y, z) <= 0:
        return False
    before, after = _axes(a, b, c), _axes(_times(p, x), _times(q, y), _times(r, z))
    for row in range(3):
        for column in range(3):
            pose[row, column] = _dot(_row(after, row), _row(before, column))
        pose[row, 3] = p[row] * x - pose[row, 0] * a[0] - pose[row, 1] * a[1] - pose[row, 2] * a[2]
    return True
