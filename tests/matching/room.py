"""A ray-cast room, with exact truth."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from vpr import Camera, Frame

WIDTH, HEIGHT = 480, 360
MATRIX = np.array([[330, 0, 243.0], [0, 332, 176], [0, 0, 1]])
PINHOLE = Camera(MATRIX)
BARREL = Camera(MATRIX, np.array([-0.25, 0.07, 0.001, -0.001, 0]))
FISHEYE = Camera(MATRIX * [[0.7, 1, 1], [1, 0.7, 1], [1, 1, 1]], np.array([0.02, -0.01, 0, 0]), "fisheye")
ROOM = ((2, 4.0), (1, 1.2), (1, -1.6), (0, 2.5), (0, -2.5))  # Walls, as an axis and a position on it.
WALL = ((2, 3.0),)


def pose(position=(0, 0, 0), degrees=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), position
    return matrix


MOVED = pose((0.4, -0.1, 0.3), (3, -9, 4))


@cache
def paint(seed):
    random = np.random.default_rng(seed)
    layers = (cv2.resize(random.normal(size=(n, n)), (1024, 1024), interpolation=2) for n in (24, 64, 160))
    return (128 + 25 * sum(layers)).clip(0, 255).astype(np.uint8)


def unproject(camera, pixels):
    """The papers' closed-form inverses, which the product does not use. Returns x and y at z = 1."""
    radial = camera.distortion[1:] if camera.model == "omni" else None
    flat = cv2.undistortPoints(pixels, camera.matrix, radial).reshape(-1, 2)
    r2, first, second = (flat**2).sum(axis=1), camera.distortion[0], camera.distortion[-1]
    if camera.model == "omni":
        z = 1 - first * (r2 + 1) / (first + np.sqrt(1 + (1 - first**2) * r2))
    elif camera.model == "fov":
        z = 2 * np.tan(first / 2) * np.sqrt(r2 + 1e-12) / np.tan(first * np.sqrt(r2 + 1e-12))
    elif camera.model == "eucm":
        z = (1 - second * first**2 * r2) / (first * np.sqrt(1 - (2 * first - 1) * second * r2) + 1 - first)
    else:
        z = (1 - second**2 * r2) / (second * np.sqrt(1 - (2 * second - 1) * r2) + 1 - second)
        z -= first * (z**2 + r2) / (z * first + np.sqrt(z**2 + (1 - first**2) * r2))
    return flat / z[:, None]


@cache
def rays(camera):
    pixels = np.mgrid[:HEIGHT, :WIDTH][::-1].reshape(2, -1).T[:, None].astype(float)
    if camera.model in ("pinhole", "fisheye"):
        undistort = cv2.fisheye.undistortPoints if camera.model == "fisheye" else cv2.undistortPoints
        flat = undistort(pixels, camera.matrix, camera.distortion).reshape(HEIGHT, WIDTH, 2)
    else:
        flat = unproject(camera, pixels).reshape(HEIGHT, WIDTH, 2)
    return np.dstack([flat, np.ones((HEIGHT, WIDTH))]).astype(np.float32)


def photograph(where, camera, walls, seed):
    directions = rays(camera) @ where[:3, :3].T.astype(np.float32)
    image, depth = np.zeros((HEIGHT, WIDTH), np.uint8), np.full((HEIGHT, WIDTH), np.inf, np.float32)
    for number, (axis, position) in enumerate(walls):
        distance = float(position - where[axis, 3]) / (directions[..., axis] + np.float32(1e-9))
        spots = [
            (distance * directions[..., k] + float(where[k, 3])) * 110 + 512 for k in range(3) if k != axis
        ]
        nearer = (distance > 0) & (distance < depth)
        seen = cv2.remap(paint(seed + number), *(spot.clip(0, 1023) for spot in spots), cv2.INTER_LINEAR)
        image, depth = np.where(nearer, seen, image), np.where(nearer, distance, depth)
    return image, depth


def frame(where, camera=PINHOLE, sensor="depth", walls=ROOM, seed=0):
    """`sensor` is "depth", None, or the pose of a second camera."""
    image, depth = photograph(where, camera, walls, seed)
    if not isinstance(sensor, np.ndarray):
        return Frame(image, camera=camera, depth=depth if sensor else None)
    right = photograph(where @ sensor, camera, walls, seed)[0]
    return Frame(image, right=right, camera=replace(camera, right=camera, left_from_right=sensor))


def error(constraint, truth):
    """Translation, then rotation vector, on the right as the information matrix has it."""
    difference = np.linalg.inv(constraint.pose) @ truth
    return np.concatenate([difference[:3, 3], Rotation.from_matrix(difference[:3, :3]).as_rotvec()])


def metres_and_degrees(constraint, truth):
    metres, radians = np.linalg.norm(error(constraint, truth).reshape(2, 3), axis=1)
    return metres, np.degrees(radians)
