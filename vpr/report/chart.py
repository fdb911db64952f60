"""The geometry of a plot, which the `chart` macro draws as inline SVG. Importing matplotlib takes longer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

_LEFT, _TOP, _RIGHT, _BOTTOM = 58, 12, 16, 42  # Margins, in pixels.


@dataclass(frozen=True)
class Series:
    """`points` is N x 2; a "line" breaks at NaN, and "segments" joins the points two by two."""

    label: str
    points: ArrayLike
    kind: Literal["line", "dots", "marked", "segments", "dashed"] = "line"
    colour: Literal["blue", "orange", "green", "red", "grey"] = "blue"


class Chart:
    def __init__(
        self,
        series: Sequence[Series],
        x_label: str,
        y_label: str,
        *,
        x_range: tuple[float, float] | None = None,
        y_range: tuple[float, float] | None = None,
        x_ticks: Sequence[float] | None = None,
        equal: bool = False,
        image: str | None = None,
        size: tuple[int, int] = (540, 400),
    ) -> None:
        """`equal` gives both axes one scale, as on a map. `image` is a data URI that fills the axes."""
        self.series, self.x_label, self.y_label, self.image = series, x_label, y_label, image
        self.width, self.height = size
        self.left, self.top, self.right, self.bottom = _LEFT, _TOP, size[0] - _RIGHT, size[1] - _BOTTOM
        extent = np.array([self.right - self.left, self.bottom - self.top])
        points = np.concatenate([np.empty((0, 2)), *map(_points, series)])
        points = points[np.isfinite(points).all(axis=1)]
        low, high = np.transpose([x_range or _range(points[:, 0]), y_range or _range(points[:, 1])])
        if equal:
            spare = (((high - low) / extent).max() * extent - (high - low)) / 2
            low, high = low - spare, high + spare
        self.x_range, self.y_range = (low[0], high[0]), (low[1], high[1])
        self._low, self._scale = low, extent / (high - low) * (1, -1)
        xs, ys = x_ticks or _ticks(low[0], high[0]), _ticks(low[1], high[1])
        self.x_ticks = [(self._pixels(np.array([x, 0]))[0], f"{x:.10g}") for x in xs]
        self.y_ticks = [(self._pixels(np.array([0, y]))[1], f"{y:.10g}") for y in ys]

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        return np.round((points - self._low) * self._scale + (self.left, self.bottom), 1)

    def path(self, series: Series, dots: bool = False) -> str:
        """SVG path data. Dots are strokes of no length with round ends."""
        commands, pen_down = [], False
        for index, (x, y) in enumerate(self._pixels(_points(series)).tolist()):
            joined = pen_down and not dots and (series.kind != "segments" or index % 2)
            pen_down = math.isfinite(x + y)
            if pen_down:
                commands.append(f"L{x} {y}" if joined else f"M{x} {y}h0")
        return "".join(commands)


def _points(series: Series) -> np.ndarray:
    return np.asarray(series.points, np.float64).reshape(-1, 2)


def _range(values: np.ndarray) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    margin = 0.04 * (high - low) if high - low > 1e-6 else 1
    return low - margin, high + margin


def _ticks(low: float, high: float) -> list[float]:
    decade = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(decade * factor for factor in (1, 2, 5, 10) if (high - low) / (decade * factor) <= 7)
    return [step * index for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
