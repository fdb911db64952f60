"""Procedural pictures of walls and ground, as BGRA images. Alpha is how brightly a texel glows at dusk."""

import colorsys

import cv2
import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[float, float, float]
_SHIFT = 4  # Fractional bits of OpenCV's drawing coordinates.
_SHOP_HEIGHT = 3.6


class Canvas:
    """Painting in metres. The first axis of the image is x, so that a wall's columns are contiguous."""

    def __init__(self, width: float, height: float, density: float, colour: Colour, rng: np.random.Generator):
        self.width, self.height, self.density, self.rng = width, height, density, rng
        self.image = np.empty((round(width * density), round(height * density), 4), np.uint8)
        self.image[:] = (*colour, 0)

    def _fixed(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points)[:, ::-1] * (self.density * (1 << _SHIFT))).astype(np.int32)

    def polygon(self, points: ArrayLike, colour: Colour, glow: float = 0) -> None:
        cv2.fillPoly(self.image, [self._fixed(points)], (*colour, float(glow)), cv2.LINE_AA, _SHIFT)

    def line(self, points: ArrayLike, colour: Colour, thickness: float) -> None:
        pixels = max(1, round(thickness * self.density))
        cv2.polylines(self.image, [self._fixed(points)], False, (*colour, 0), pixels, cv2.LINE_AA, _SHIFT)

    def box(self, x: float, y: float, width: float, height: float, colour: Colour, glow: float = 0) -> None:
        self.polygon([(x, y), (x + width, y), (x + width, y + height), (x, y + height)], colour, glow)

    def oval(self, x: float, y: float, width: float, height: float, colour: Colour, glow: float = 0) -> None:
        angles = np.linspace(0, 2 * np.pi, 20)
        ring = np.column_stack([1 + np.cos(angles), 1 + np.sin(angles)]) / 2
        self.polygon(ring * (width, height) + (x, y), colour, glow)

    def weathered(self, strength: float) -> np.ndarray:
        """The picture under stains of several sizes."""
        stains: np.ndarray = np.ones((2, 2), np.float32)
        for grain in (3.0, 0.7, 0.2, 0.07):
            shape = int(self.width / grain) + 2, int(self.height / grain) + 2
            stains = cv2.resize(stains, shape[::-1], interpolation=cv2.INTER_CUBIC)
            stains = stains + strength * self.rng.standard_normal(shape, np.float32)
        gain = cv2.convertScaleAbs(cv2.resize(stains, self.image.shape[1::-1]), alpha=128)
        return cv2.multiply(self.image, cv2.merge([gain] * 4), scale=1 / 128)


def _colour(rng: np.random.Generator, saturation: float, darkest: float, lightest: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(
        rng.random(), saturation * rng.uniform(0.5, 1), 255 * rng.uniform(darkest, lightest)
    )
    return blue, green, red


def _shade(colour: Colour, gain: float) -> Colour:
    return colour[0] * gain, colour[1] * gain, colour[2] * gain


def facade(
    width: float, height: float, density: float, colour: Colour, rng: np.random.Generator
) -> np.ndarray:
    canvas = Canvas(width, height, density, colour, rng)
    _masonry(canvas, colour)
    _upper_floors(canvas, colour)
    _street_level(canvas)
    canvas.box(0, height - 0.35, width, 0.35, _shade(colour, 0.6))
    canvas.box(0, 0, width, 0.25, _shade(colour, 0.5))
    return canvas.weathered(0.03)


def plaster(rng: np.random.Generator) -> Colour:
    """A wall colour: mostly warm, now and then anything."""
    hue = rng.uniform(0, 0.14) if rng.random() < 0.7 else rng.random()
    red, green, blue = colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 0.5), rng.uniform(140, 235))
    return blue, green, red


def _masonry(canvas: Canvas, colour: Colour) -> None:
    rng = canvas.rng
    block = rng.uniform((0.4, 0.2), (1.6, 0.7))
    texels = np.maximum(2, block * canvas.density).astype(int)
    along, up = (np.arange(length) for length in canvas.image.shape[:2])
    course = up // texels[1]
    shifted = along[:, None] + rng.integers(0, texels[0], course[-1] + 1)[course]
    contrast = rng.choice([0.02, 0.08, 0.16])
    gains = 1 - contrast * rng.random((len(along) // texels[0] + 2, course[-1] + 1), np.float32)
    gain = gains[shifted // texels[0], course] - contrast * (up % texels[1] == 0)
    canvas.image[..., :3] = gain[..., None] * np.array(colour, np.float32)


def _upper_floors(canvas: Canvas, wall: Colour) -> None:
    rng = canvas.rng
    storey, bays = rng.uniform(2.3, 3.2), max(1, int(canvas.width / rng.uniform(1.5, 3.2)))
    pitch = canvas.width / bays
    width, height = pitch * rng.uniform(0.35, 0.8), storey * rng.uniform(0.35, 0.65)
    trim, arched, banded = _colour(rng, 0.25, 0.2, 1), rng.random() < 0.3, rng.random() < 0.5
    panes = rng.integers(1, 4)
    for floor in np.arange(_SHOP_HEIGHT, canvas.height - storey, storey):
        if banded:
            canvas.box(0, floor, canvas.width, 0.18, _shade(wall, 0.7))
        for bay in np.flatnonzero(rng.random(bays) < 0.88):
            x, y = (bay + 0.5) * pitch - width / 2, floor + 0.6
            glass, glow = _shade((95, 75, 55), rng.uniform(0.4, 1.5)), rng.choice([0, 0, 110, 190])
            if arched:
                canvas.oval(x - 0.1, y + height - 0.45, width + 0.2, 0.9, trim)
            canvas.box(x - 0.1, y - 0.12, width + 0.2, height + 0.22, trim)
            canvas.box(x, y, width, height, glass, glow)
            blind = height * max(0, rng.uniform(-0.8, 0.8))
            canvas.box(x, y + height - blind, width, blind, _colour(rng, 0.3, 0.6, 0.9), glow / 2)
            for pane in range(1, panes):
                canvas.box(x + width * pane / panes - 0.03, y, 0.06, height, trim)


def _street_level(canvas: Canvas) -> None:
    rng, x = canvas.rng, 0.3
    while x < canvas.width - 1.5:
        kind = rng.choice(["door", "shop", "poster"], p=[0.25, 0.4, 0.35])
        width = min(rng.uniform(1, 1.4) if kind == "door" else rng.uniform(1.5, 4), canvas.width - x - 0.3)
        bottom, top = 0 if kind == "door" else rng.uniform(0.4, 1), rng.uniform(2.1, 2.6)
        canvas.box(x - 0.1, bottom - 0.1, width + 0.2, top - bottom + 0.2, _colour(rng, 0.3, 0.1, 1))
        if kind == "door":
            paint = _colour(rng, 0.8, 0.25, 0.6)
            canvas.box(x, 0, width, top, paint)
            canvas.box(x + 0.2, 0.3, width - 0.4, 0.6, _shade(paint, 0.6))
            canvas.box(x + 0.2, rng.uniform(1.1, 1.5), width - 0.4, 0.5, _shade(paint, 1.6), 90)
        else:
            _picture(canvas, x, bottom, width, top - bottom, lit=kind == "shop")
        if kind == "shop":
            _sign(canvas, x, top + 0.25, width, rng.uniform(0.45, 0.75))
        x += width + rng.uniform(0.35, 1.1)


def _picture(canvas: Canvas, x: float, y: float, width: float, height: float, lit: bool) -> None:
    rng = canvas.rng
    canvas.box(x, y, width, height, _colour(rng, 0.4, *((0.15, 0.35) if lit else (0.7, 1))), 70 * lit)
    for _ in range(int(rng.uniform(2, 5) * width * height) + 2):
        size = rng.uniform(0.12, 0.5, 2) * min(width, height)
        corner = (x, y) + rng.random(2) * ((width, height) - size)
        colour, shape = _colour(rng, 0.85, 0.15, 1), rng.integers(3)
        if shape == 0:
            canvas.polygon(corner + size * rng.random((4, 2)), colour)
        else:
            (canvas.box, canvas.oval)[shape - 1](corner[0], corner[1], size[0], size[1], colour)


def _sign(canvas: Canvas, x: float, y: float, width: float, height: float) -> None:
    """Strokes stand in for letters, because OpenCV's fonts differ between releases."""
    rng = canvas.rng
    board, ink = rng.permutation([_colour(rng, 0.9, 0.15, 0.5), _colour(rng, 0.4, 0.85, 1)]).tolist()
    canvas.box(x, y, width, height, board, 25)
    for left in np.arange(x + 0.15, x + width - 0.6 * height, 0.65 * height):
        strokes = rng.integers(0, 3, (5, 2)) * (0.2, 0.3) * height
        canvas.line(strokes + np.array([left, y + 0.2 * height]), ink, 0.05)


def pillar(width: float, height: float, density: float, rng: np.random.Generator) -> np.ndarray:
    canvas = Canvas(width, height, density, _colour(rng, 0.5, 0.2, 0.35), rng)
    _picture(canvas, 0.08, 0.5, width - 0.16, height - 0.8, lit=False)
    return canvas.weathered(0.03)


def ground(size: np.ndarray, road: np.ndarray, density: float, rng: np.random.Generator) -> np.ndarray:
    """Pavement, with a road along the closed line `road`, whose points are a quarter of a metre apart."""
    canvas = Canvas(size[0], size[1], density, (150, 155, 160), rng)
    canvas.line(road, (185, 188, 190), 6.1)
    canvas.line(road, (92, 88, 86), 5.6)
    for x, y in road[rng.integers(len(road), size=len(road) // 4)] + rng.uniform(
        -1.8, 1, (len(road) // 4, 2)
    ):
        shade, kind = _shade((92, 88, 86), rng.uniform(0.65, 1.3)), rng.integers(4)
        if kind < 2:
            (canvas.box, canvas.oval)[kind](x, y, rng.uniform(0.3, 1), rng.uniform(0.3, 1), shade)
        else:
            canvas.line(np.cumsum([(x, y), *rng.normal(0, 0.2, (6, 2))], axis=0), (60, 58, 56), 0.04)
    start = 0
    while start < len(road) - 16:
        length = int(rng.integers(4, 14))
        canvas.line(road[start : start + length], (215, 220, 222), 0.1)
        start += length + int(rng.integers(6, 20))
    return canvas.weathered(0.035)
