"""HTML pages that are one file and open offline."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("vpr.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, path: Path, **context: Any) -> None:
    """Fill one of the files in `templates/`. Every value is escaped."""
    page = _ENVIRONMENT.get_template(template).render(context)
    path.write_text(page, "utf-8", "backslashreplace")


def image_uri(image: np.ndarray | bytes, side: int | None = None, lossless: bool = False) -> str:
    """The `src` of an image, reduced to at most `side` pixels. Bytes are taken to be a JPEG already."""
    if not isinstance(image, bytes):
        scale = (side or np.inf) / max(image.shape[:2])
        if scale < 1:
            size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        options = [] if lossless else [cv2.IMWRITE_JPEG_QUALITY, 80]
        image = cv2.imencode(".png" if lossless else ".jpg", image, options)[1].tobytes()
    return f"data:image/{'png' if lossless else 'jpeg'};base64,{base64.b64encode(image).decode()}"


def heat_map(values: np.ndarray, low: float, high: float) -> np.ndarray:
    levels = np.clip((values - low) / max(high - low, 1e-6), 0, 1)
    return cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
