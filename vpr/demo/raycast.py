"""Draws upright walls and flat ground from a level camera, one image column at a time.

Textures are filtered ahead to half, quarter, ... size along each axis, roof lines are blended by coverage,
and a column in which the set of visible walls changes is sampled three times.
"""

import math

import numpy as np

from vpr.features.jit import inline, kernel

LEVELS = 6
_NEAR = 0.05


@inline
def _mix(first: np.uint64, second: np.uint64, weight: np.uint64) -> np.uint64:
    """Blend four channels at once, each in its own 16 bits."""
    blend = first * (np.uint64(256) - weight) + second * weight + np.uint64(0x0080008000800080)
    return (blend >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)


@inline
def _spread(texel: np.uint32) -> np.uint64:
    """From B, G, R, A in bytes to B, R, G, A in 16 bits each."""
    wide = np.uint64(texel)
    return (wide | wide << np.uint64(24)) & np.uint64(0x00FF00FF00FF00FF)


@inline
def _sample(texels: np.ndarray, start: int, width: int, height: int, u: float, v: float) -> np.uint64:
    """Bilinear, with u and v from 0 to 1."""
    x = min(max(int(u * width * 256) - 128, 0), (width - 1) * 256 - 1)
    y = min(max(int(v * height * 256) - 128, 0), (height - 1) * 256 - 1)
    left = np.uint64(start + (x >> 8) * height + (y >> 8))
    right, one, up = left + np.uint64(height), np.uint64(1), np.uint64(y & 255)
    near = _mix(_spread(texels[left]), _spread(texels[left + one]), up)
    far = _mix(_spread(texels[right]), _spread(texels[right + one]), up)
    return _mix(near, far, np.uint64(x & 255))


@inline
def _add(column: np.ndarray, row: int, texel: np.uint64, weight: float) -> None:
    for channel in range(4):
        column[channel, row] += weight * ((np.int64(texel) >> (16 * channel)) & 255)


@inline
def _level(footprint: float) -> int:
    """The reduction at which a pixel covers between one and two texels."""
    return min(max(int(math.log2(max(footprint, 1e-3))), 0), LEVELS - 1)


@kernel
def _cast(walls: np.ndarray, eye: np.ndarray, dx: float, dy: float, hits: np.ndarray) -> int:
    """Fill `hits` with (wall, depth, position along it) for the walls that a column shows, nearest first."""
    count = 0
    for index in range(len(walls)):
        x, y, ex, ey = walls[index, 0], walls[index, 1], walls[index, 2], walls[index, 3]
        facing = dx * ey - dy * ex
        along = x * dy - y * dx
        if facing < 0 and facing <= along <= 0 and (x * ey - y * ex) / facing > _NEAR:
            depth, slot = (x * ey - y * ex) / facing, count
            while slot and hits[slot - 1, 1] > depth:
                for field in range(3):
                    hits[slot, field] = hits[slot - 1, field]
                slot -= 1
            hits[slot, 0], hits[slot, 1], hits[slot, 2] = index, depth, along / facing
            count += 1
    shown, steepest = 0, 0.0
    for slot in range(count):
        slope = (walls[int(hits[slot, 0]), 4] - eye[2]) / hits[slot, 1]
        if slope > steepest:
            for field in range(3):
                hits[shown, field] = hits[slot, field]
            shown, steepest = shown + 1, slope
    return shown


@kernel
def draw(
    walls: np.ndarray,
    texels: np.ndarray,
    levels: np.ndarray,
    extent: np.ndarray,
    eye: np.ndarray,
    focal: float,
    light: np.ndarray,
    sky: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
) -> None:
    """Fill `image` (width, height, 3) and `depth` (width, height), both transposed.

    walls: x, y of the start relative to the eye, x, y to the end, height, shade, texture. Faces right.
    levels: (texture, x level, y level) -> start in `texels`, width, height. Texture 0 is the ground.
    extent: the ground's size. eye: x, y, z, heading. light: BGR gains, then the BGR of a full glow.
    """
    width, height = depth.shape
    horizon, ahead_x, ahead_y = height / 2, math.cos(eye[3]), math.sin(eye[3])
    hits, column = np.empty((len(walls), 3)), np.empty((5, height), np.float32)  # B, R, G, glow, sky.
    outline = np.zeros(width + 1)
    for edge in range(width + 1):
        side = (edge - width / 2) / focal
        for slot in range(_cast(walls, eye, ahead_x + side * ahead_y, ahead_y - side * ahead_x, hits)):
            outline[edge] = outline[edge] * 1021 + hits[slot, 0] + 1
    ranges, ground_levels = np.empty(height), np.empty(height, np.int64)
    for row in range(height):
        ranges[row] = eye[2] * focal / max(row + 0.5 - horizon, 0.01)
        stretch = math.sqrt(max(1.0, ranges[row] / eye[2]))
        ground_levels[row] = _level(ranges[row] / focal * stretch * levels[0, 0, 0, 1] / extent[0])

    for x in range(width):
        column[:] = 0
        samples = 1 if outline[x] == outline[x + 1] else 3
        for sample in range(samples):
            offset = (0.0, -1 / 3, 1 / 3)[samples - 1 - sample]
            side, weight = (x + 0.5 + offset - width / 2) / focal, 1 / samples
            dx, dy = ahead_x + side * ahead_y, ahead_y - side * ahead_x
            shown = _cast(walls, eye, dx, dy, hits)
            bottom = min(height, horizon + eye[2] * focal / hits[0, 1]) if shown else horizon
            depth[x] = 0  # The central sample comes last, so its depth is the one that stays.
            for row in range(int(bottom), height):
                start, across, up = levels[0, ground_levels[row], ground_levels[row]]
                u, v = (eye[0] + ranges[row] * dx) / extent[0], (eye[1] + ranges[row] * dy) / extent[1]
                cover = weight * min(1.0, row + 1 - bottom)
                _add(column, row, _sample(texels, start, across, up, u, v), cover)
                depth[x, row] = ranges[row]
            for slot in range(shown):
                wall, distance = walls[int(hits[slot, 0])], hits[slot, 1]
                pixel, sizes = distance / focal, levels[int(wall[6])]
                top = max(0.0, horizon - (wall[4] - eye[2]) / pixel)
                run = pixel / abs(dx * wall[3] - dy * wall[2])
                start, across, up = sizes[
                    _level(run * sizes[0, 0, 1]), _level(pixel / wall[4] * sizes[0, 0, 2])
                ]
                step, first = pixel / wall[4], (eye[2] + (horizon - 0.5) * pixel) / wall[4]
                u, gain = hits[slot, 2], weight * wall[5]
                for row in range(int(top), math.ceil(bottom)):
                    cover = min(row + 1.0, bottom) - max(float(row), top)
                    _add(column, row, _sample(texels, start, across, up, u, first - row * step), gain * cover)
                depth[x, math.ceil(top - 0.5) : math.ceil(bottom - 0.5)] = distance
                bottom = top
            for row in range(math.ceil(bottom)):
                column[4, row] += weight * min(1.0, bottom - row)
        for channel in range(3):
            lane, gain, glow = (0, 2, 1)[channel], np.float32(light[channel]), np.float32(light[3 + channel])
            for row in range(height):
                value = column[lane, row] * gain + column[3, row] * glow + column[4, row] * sky[channel, row]
                image[x, row, channel] = min(value, np.float32(255))
