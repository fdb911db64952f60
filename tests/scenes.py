"""Made-up views for tests that need no real photographs."""

import cv2
import numpy as np


def mural(seed, width=640, height=480):
    """Blotches of several sizes, like nothing made with another seed."""
    random = np.random.default_rng(seed)
    layers = (random.normal(size=(height // size + 2, width // size + 2)) for size in (10, 24, 60))
    summed = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 30 * summed).clip(0, 255).astype(np.uint8)


def walk(seed, count, stride=80):
    """A camera that slides along a wall."""
    wall = mural(seed, 320 + count * stride, 240)
    return [wall[:, start : start + 320] for start in range(0, count * stride, stride)]


def noisy(image, sigma, random):
    return (image + sigma * random.standard_normal(image.shape, np.float32)).clip(0, 255).astype(np.uint8)


def photographs(folder):
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("*.jpg"))]
