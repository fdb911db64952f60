"""Hessian keypoints with RootSIFT descriptors: several times quicker than OpenCV's SIFT, which would
not fit into a frame period twice."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from vpr.features.jit import float_kernel

LEVELS = 6
STEP = math.sqrt(2)  # The reduction from one level to the next.
COUNT = 900
_FIRST_LEVEL = 1  # The full resolution serves to align patches, and finds little that repeats.
_CELL = 10
_MARGIN = 9
_FAINTEST = 0.6  # A weaker Hessian, in grey levels, is sensor noise.
_SIDE = 16  # Samples across a descriptor, which is taken one level above its keypoint.
_ROW = _SIDE + 2
LENGTH = 255  # Of a descriptor, none of whose 128 parts may exceed 127.

# How much each of a row's samples counts in each of four cells.
_POOLING = np.maximum(0, 1 - np.abs((np.arange(_SIDE) + 0.5) / 4 - 0.5 - np.arange(4)[:, None])).astype("f4")
_POOLING *= np.exp(-0.5 * ((np.arange(_SIDE) - 7.5) / 8) ** 2).astype("f4")
_DIRECTIONS = np.array([[math.cos(k * math.pi / 4), math.sin(k * math.pi / 4)] for k in range(8)], "f4")


def square_grid(side: int) -> np.ndarray:
    """The x and y offsets of a square's samples from its centre, row by row."""
    return np.mgrid[:side, :side][::-1].reshape(2, -1).astype(np.float32, order="C") - np.float32(
        (side - 1) / 2
    )


_GRID = square_grid(_ROW)


@dataclass(frozen=True, eq=False, slots=True)
class Keypoints:
    pyramid: tuple[np.ndarray, ...]  # float32; pixel p of level n is at (p + 0.5) * STEP**n - 0.5.
    pixels: np.ndarray  # x, y at full resolution, strongest first.
    levels: np.ndarray

    def describe(self, oriented: bool) -> tuple[np.ndarray, np.ndarray]:
        """Descriptors in bytes, and the angles that they were taken at."""
        count = COUNT // 2 if oriented else COUNT  # The second attempt must be brief.
        return _describe(self.pyramid, self.pixels[:count], self.levels[:count], oriented)


def find_keypoints(image: np.ndarray) -> Keypoints:
    pyramid, found = [image.astype(np.float32)], []
    smooth = cv2.GaussianBlur(pyramid[0], (3, 3), 0)
    for level in range(1, LEVELS):
        pyramid.append(_shrunk(smooth))
        smooth = cv2.GaussianBlur(pyramid[-1], (3, 3), 0)
        peaks = _peaks(cv2.GaussianBlur(smooth, (5, 5), 0))
        peaks[:, :2] = (peaks[:, :2] + 0.5) * STEP**level - 0.5
        found.append(np.column_stack([peaks, np.full(len(peaks), level)]))
    pyramid.append(_shrunk(smooth))
    table = np.concatenate(found)
    # Strength against that of the neighbourhood, so that a bright window does not take every keypoint.
    tile = (table[:, :2] * 4 // image.shape[::-1] @ [1, 4]).astype(int)
    usual = np.bincount(tile, table[:, 2]) / np.maximum(np.bincount(tile), 1)
    table = table[np.argsort(-table[:, 2] / usual[tile] ** 0.5, kind="stable")[:COUNT]]
    return Keypoints(tuple(pyramid), table[:, :2].copy(), table[:, 3].astype(np.int64))


def _shrunk(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / STEP, fy=1 / STEP, interpolation=cv2.INTER_LINEAR)


@float_kernel
def sample(
    image: np.ndarray, x: float, y: float, warp: tuple[float, ...], grid: np.ndarray, out: np.ndarray
) -> None:
    """Interpolate at the offsets `grid` (2xN) from x, y, under a 2x2 `warp`. The border is repeated."""
    single = np.float32
    a, b, c, d = single(warp[0]), single(warp[1]), single(warp[2]), single(warp[3])
    right, bottom = single(image.shape[1] - 1.01), single(image.shape[0] - 1.01)
    flat, width, one = image.reshape(-1), np.uint64(image.shape[1]), np.uint64(1)
    us, vs = grid[0], grid[1]
    for k in range(len(out)):
        u = min(max(single(x) + a * us[k] + b * vs[k], single(0)), right)
        v = min(max(single(y) + c * us[k] + d * vs[k], single(0)), bottom)
        column, row = np.int32(u), np.int32(v)
        at, across = np.uint64(row) * width + np.uint64(column), u - single(column)
        upper, lower = flat[at], flat[at + width]
        upper += across * (flat[at + one] - upper)
        lower += across * (flat[at + width + one] - lower)
        out[k] = upper + (v - single(row)) * (lower - upper)


@float_kernel
def crop(image: np.ndarray, x: float, y: float, grid: np.ndarray, out: np.ndarray) -> None:
    """`sample` of an upright square, whose pixels all have the same weights."""
    side, left, top = len(out), x + grid[0, 0], y + grid[1, 0]
    if not (0 <= left < image.shape[1] - side - 1 and 0 <= top < image.shape[0] - side - 1):
        sample(image, x, y, (1.0, 0.0, 0.0, 1.0), grid, out.reshape(-1))
        return
    across, down, one = np.float32(left % 1), np.float32(top % 1), np.uint64(1)
    for row in range(np.uint64(side)):
        line = np.uint64(top) + row
        for column in range(np.uint64(side)):
            at = np.uint64(left) + column
            upper = image[line, at] + across * (image[line, at + one] - image[line, at])
            lower = image[line + one, at] + across * (image[line + one, at + one] - image[line + one, at])
            out[row, column] = upper + down * (lower - upper)


@float_kernel
def _peaks(image: np.ndarray) -> np.ndarray:
    """x, y and strength of the strongest blob or saddle in each cell."""
    height, width = image.shape
    response = np.zeros((height, width), np.float32)
    for y in range(1, height - 1):
        above, row, below, out = image[y - 1], image[y], image[y + 1], response[y]
        for x in range(width - 2):
            xx = row[x] + row[x + 2] - row[x + 1] - row[x + 1]
            yy = above[x + 1] + below[x + 1] - row[x + 1] - row[x + 1]
            xy = (above[x] + below[x + 2] - above[x + 2] - below[x]) * np.float32(0.25)
            # The trace term puts down edges, along which a point would slide.
            out[x + 1] = abs(xx * yy - xy * xy) - np.float32(0.06) * (xx + yy) * (xx + yy)
    peaks = np.zeros((height // _CELL + 1, width // _CELL + 1, 3))
    crest = np.zeros(width, np.float32)
    for y in range(_MARGIN, height - _MARGIN):
        above, row, below = response[y - 1], response[y], response[y + 1]
        for x in range(width - 2):  # Apart from the loop below, so that it is vectorised.
            around = max(above[x], above[x + 1], above[x + 2], below[x], below[x + 1], below[x + 2])
            crest[x + 1] = row[x + 1] - max(around, row[x], row[x + 2], np.float32(_FAINTEST**2))
        for x in range(_MARGIN, width - _MARGIN):
            if crest[np.uint32(x)] > 0 and row[x] > peaks[y // _CELL, x // _CELL, 2] ** 2:
                peak = peaks[y // _CELL, x // _CELL]
                peak[0] = x + vertex(row[x - 1], row[x], row[x + 1])
                peak[1] = y + vertex(above[x], row[x], below[x])
                peak[2] = math.sqrt(row[x])
    table = peaks.reshape(-1, 3)
    return table[table[:, 2] > 0]


@float_kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through a peak and its two neighbours culminates."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-9)


@float_kernel
def _describe(
    pyramid: tuple[np.ndarray, ...], pixels: np.ndarray, levels: np.ndarray, oriented: bool
) -> tuple[np.ndarray, np.ndarray]:
    descriptors, angles = np.zeros((len(pixels), 4, 32), np.float32), np.zeros(len(pixels))
    patch, rows = np.empty((_ROW, _ROW), np.float32), np.empty((_SIDE, 32), np.float32)
    planes = np.empty((8, _SIDE * _ROW), np.float32)
    samples = patch.reshape(-1)
    for index in range(len(pixels)):
        level = levels[index]
        x, y = (pixels[index, 0] + 0.5) / STEP**level, (pixels[index, 1] + 0.5) / STEP**level
        if oriented:
            angles[index] = _orientation(pyramid[level], int(x), int(y))
            cos, sin = math.cos(angles[index]), math.sin(angles[index])
            sample(pyramid[level + 1], x / STEP - 0.5, y / STEP - 0.5, (cos, -sin, sin, cos), _GRID, samples)
        else:
            crop(pyramid[level + 1], x / STEP - 0.5, y / STEP - 0.5, _GRID, patch)
        for k in range(_SIDE * _ROW - 2):
            gx, gy = samples[k + _ROW + 2] - samples[k + _ROW], samples[k + 2 * _ROW + 1] - samples[k + 1]
            floor = np.float32(0.7) * np.sqrt(gx * gx + gy * gy)
            for turn in range(8):
                along = gx * _DIRECTIONS[turn, 0] + gy * _DIRECTIONS[turn, 1]
                planes[turn, k] = max(along - floor, np.float32(0))
        for turn in range(8):
            for cell in range(4):
                for column in range(_SIDE):
                    total = np.float32(0)
                    for row in range(_SIDE):
                        total += _POOLING[cell, row] * planes[turn, row * _ROW + column]
                    rows[column, 4 * turn + cell] = total
        for across in range(4):
            for k in range(32):
                total = np.float32(0)
                for column in range(_SIDE):
                    total += _POOLING[across, column] * rows[column, k]
                descriptors[index, across, k] = total
    flat, quantised = descriptors.reshape(len(pixels), 128), np.empty((len(pixels), 128), np.int8)
    for index, descriptor in enumerate(flat):
        weight = np.float32(LENGTH**2 / (descriptor.sum() + 1e-9))
        for k in range(128):
            quantised[index, k] = np.minimum(np.int32(np.sqrt(descriptor[k] * weight) + np.float32(0.5)), 127)
    return quantised, angles


@float_kernel
def _orientation(image: np.ndarray, x: int, y: int) -> float:
    """The direction from a keypoint to the centre of brightness around it."""
    across = down = 0.0
    for v in range(1 - _MARGIN, _MARGIN):
        for u in range(1 - _MARGIN, _MARGIN):
            weighted = max((_MARGIN - 1) ** 2 - u * u - v * v, 0) * image[y + v, x + u]
            across, down = across + u * weighted, down + v * weighted
    return math.atan2(down, across)
