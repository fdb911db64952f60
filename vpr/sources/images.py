"""Image files and bytes to uint8 arrays.

Every source ends here, so the same picture gives the same pixels from a folder, a bag or `cv2.imread`.
That is why colour JPEGs are not decoded straight to grey: their luma differs from a converted BGR image.
"""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image

from vpr.errors import VprError
from vpr.frame import MAX_IMAGE_PIXELS
from vpr.parallel import reserve

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pnm", ".jp2"}
HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
IMAGE_SUFFIXES |= HEIC_SUFFIXES
MAX_IMAGE_BYTES = 1 << 30

_CODECS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000")
_HEIC_BRANDS = re.compile(rb"ftyp(hei[cxms]|hev[cx]|mif1|msf1)")
_STRIP = 1 << 22  # Samples that are converted at a time.
_SMALLEST_REDUCED_SIDE = 1280  # Camera frames up to twice this are always decoded whole.
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}

# Pillow only reads headers here: check_size is the limit, and a damaged file is reported once.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

_DECIMAL = re.compile(r"(?<![0-9])(?<![0-9]\.)[0-9]+\.[0-9]+(?!\.?[0-9])")  # Not a part of 2024.3.15.

Named = TypeVar("Named", str, Path)
Encoded = bytes | memoryview | np.ndarray


def natural_key(name: str, decimals: bool = False) -> tuple[list[str | Decimal], str]:
    """Sorts 2.jpg before 10.jpg, whatever the letter case; with `decimals`, 10.25 before 10.5."""
    parts = re.split(f"({_DECIMAL.pattern}|[0-9]+)" if decimals else "([0-9]+)", name.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], name


def in_natural_order(stems: Mapping[Named, str]) -> list[Named]:
    # Where 1.9 stands beside 1.10, the point parts two counters.
    fractions = {number.partition(".")[2] for stem in stems.values() for number in _DECIMAL.findall(stem)}
    decimals = not fractions >= {"9", "10"}
    return sorted(stems, key=lambda name: (natural_key(stems[name], decimals), str(name)))


def find_images(folder: Path, recursive: bool = False) -> list[Path]:
    """The image files in natural order. Broken links are listed, so that reading them is reported."""
    return list(_walk(folder, recursive, frozenset()))


def _walk(folder: Path, recursive: bool, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back to a parent.
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX"))]
    except OSError as error:
        raise VprError(f"cannot list {folder}: {error.strerror}") from error
    stems = {folder / entry.name: entry.name for entry in entries if recursive and entry.is_dir()}
    subfolders = set(stems)
    for entry in entries:
        if (path := folder / entry.name).suffix.lower() in IMAGE_SUFFIXES and not entry.is_dir():
            stems[path] = path.stem
    for path in in_natural_order(stems):
        if path in subfolders:
            yield from _walk(path, recursive, above | {real})
        else:
            yield path


def read_image(path: Path, preferred_side: int | None = None, upright: bool = True) -> np.ndarray:
    """uint8 grey or BGR. A photo far larger than `preferred_side` is decoded at a reduced size."""
    return to_uint8(decode_samples(read_image_bytes(path), str(path), preferred_side, upright))


def read_image_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_IMAGE_BYTES or not path.is_file():
            raise VprError(f"{path} is not an image file of at most {MAX_IMAGE_BYTES >> 30} GB")
        reserve(2 * size)  # With room for its pixels, or it would only wait there.
        return path.read_bytes()
    except OSError as error:
        raise VprError(f"cannot read {path}: {error.strerror}") from error


def decode_image(data: Encoded, name: str, preferred_side: int | None = None) -> np.ndarray:
    return to_uint8(decode_samples(data, name, preferred_side))


def decode_samples(
    data: Encoded, name: str, preferred_side: int | None = None, upright: bool = True
) -> np.ndarray:
    """Grey or BGR at the stored bit depth. The size is checked before any pixel is unpacked."""
    if _HEIC_BRANDS.fullmatch(bytes(data[4:12])):
        return _decode_heic(data, name)
    # Unless it is closed, Pillow's reference cycles keep the bytes alive.
    with io.BytesIO(data) as file:  # type: ignore[arg-type]
        return _decode(data, file, name, preferred_side, upright)


def _decode(
    data: Encoded, file: io.BytesIO, name: str, preferred_side: int | None, upright: bool
) -> np.ndarray:
    try:
        header = Image.open(file, formats=_CODECS)
    except Image.DecompressionBombError as error:
        raise VprError(f"{name} has over {MAX_IMAGE_PIXELS // 10**6} megapixels; reduce it") from error
    except Exception as error:  # Pillow's parsers raise many kinds on damaged headers.
        raise VprError(f"{name} is not a readable image; save it as JPEG or PNG") from error
    check_size(*header.size, name)
    is_jpeg, factor = header.format in ("JPEG", "MPO"), 1
    if preferred_side and is_jpeg:
        spare = max(header.size) / max(2 * preferred_side, _SMALLEST_REDUCED_SIDE)
        factor = next((factor for factor in _REDUCED if factor <= spare), 1)
    flags = _REDUCED.get(factor, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    flags |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    # Pillow does not tell the depth of colour samples, so allow for 16 bits and their 8-bit copy.
    reserve(header.width * header.height * (3 if is_jpeg else 9) // factor**2)
    try:
        if header.format == "PNG":  # Otherwise libpng prints a complaint of its own.
            header.verify()
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)  # type: ignore[arg-type]
    except (cv2.error, MemoryError, OSError, SyntaxError, IndexError) as error:
        if isinstance(error, MemoryError) or getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise VprError(f"there is not enough memory to decode {name}; reduce it") from error
        samples = None
    if samples is None:
        raise VprError(f"{name} is damaged or cut short; copy it again")
    return samples


def _decode_heic(data: Encoded, name: str) -> np.ndarray:
    """The primary image. libheif turns it upright, and brings it to 8 bits."""
    from pillow_heif import open_heif

    try:
        photo = open_heif(bytes(data))
        check_size(photo.size[0], photo.size[1], name)
        reserve(9 * photo.size[0] * photo.size[1])
        pixels = np.asarray(photo)
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError) as error:
        raise VprError(f"{name} is damaged or cut short; copy it again") from error
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels.copy()


def check_size(width: int, height: int, name: str) -> None:
    if not 0 < width * height <= MAX_IMAGE_PIXELS:
        raise VprError(
            f"{name} is {width}x{height}; an image has from 1 pixel to {MAX_IMAGE_PIXELS // 10**6} megapixels"
        )


def to_uint8(samples: np.ndarray) -> np.ndarray:
    """Keep the top 8 of the bits in use. Stretch what fills only a narrow band, as thermal images do."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype != np.uint16:
        samples = _as_counts(samples)
    shift = max(8, (int(samples.max()).bit_length() + 1) // 2 * 2) - 8  # Sensors have 10, 12, 14 or 16 bits.
    step = max(1, min(samples.shape[:2]) // 60)
    values = np.sort(samples[::step, ::step], axis=None)
    low, high = int(values[len(values) // 200]), int(values[-1 - len(values) // 200])  # Not dead pixels.
    if shift and (high - low) >> shift < 64:
        gain = 255 / max(high - low, 255)  # Never above 1: a blank image must not become noise.
        return _by_strips(
            samples, np.uint8, lambda part: np.clip((part - np.float32(low)) * gain + 0.5, 0, 255)
        )
    return _by_strips(samples, np.uint8, lambda part: part >> shift)


def _as_counts(samples: np.ndarray) -> np.ndarray:
    """Spread signed or floating-point samples, whose unit is unknown, over 16 bits."""
    finite = (part[np.isfinite(part)] for part in _strips(samples))
    ends = [float(end) for part in finite if part.size for end in (part.min(), part.max())] or [0.0, 1.0]
    low, high = min(ends), max(ends)
    if low >= 0 and high < 256:
        low, high = 0.0, 1.0 if high <= 1 else 255.0

    def counts(part: np.ndarray) -> np.ndarray:
        values = np.where(np.isfinite(part), part.astype(np.float64), low)
        return np.minimum((values - low) * (65535 / ((high - low) or 1.0)) + 0.5, 65535)

    return _by_strips(samples, np.uint16, counts)


def _strips(samples: np.ndarray) -> list[np.ndarray]:
    return np.array_split(samples, samples.size // _STRIP + 1)


def _by_strips(samples: np.ndarray, dtype: type, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A large image's intermediate values would take several times its own memory."""
    converted: np.ndarray = np.empty(samples.shape, dtype)
    for strip, into in zip(_strips(samples), _strips(converted), strict=True):
        into[...] = convert(strip)
    return converted


def to_metres(samples: np.ndarray, name: str, counts_per_metre: float = 1000.0) -> np.ndarray:
    """Depth as float32 metres, 0 where it is unknown."""
    if samples.ndim != 2 or samples.dtype.itemsize == 1:
        raise VprError(f"{name} is no depth image: depth has one channel of 16-bit integers or floats")
    if samples.dtype.kind == "u":
        return np.divide(samples, counts_per_metre, dtype=np.float32)
    metres = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        metres /= counts_per_metre
    metres[~(np.isfinite(metres) & (metres > 0))] = 0
    return metres
