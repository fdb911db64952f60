"""Where and when a photo says that it was taken."""

import math
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from vpr.sources.images import HEIC_SUFFIXES
from vpr.sources.spelling import as_number, parse_date


def exif_position(path: Path) -> tuple[float, float, float, float] | None:
    """Latitude, longitude, altitude and standard deviation."""
    gps, tags = ExifTags.GPS, _tags(path, ExifTags.IFD.GPSInfo)
    angles = []
    try:
        for value, side in ((gps.GPSLatitude, gps.GPSLatitudeRef), (gps.GPSLongitude, gps.GPSLongitudeRef)):
            degrees, *rest = map(as_number, tags[value])
            degrees += sum(part / 60**power for power, part in enumerate(rest, 1) if not math.isnan(part))
            angles.append(-degrees if tags[side][:1].upper() in ("S", "W") else degrees)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    if tags.get(gps.GPSStatus) == "V":  # The receiver says that the measurement is void.
        return None
    altitude = as_number(tags.get(gps.GPSAltitude)) * (
        -1 if tags.get(gps.GPSAltitudeRef) in (1, b"\1") else 1
    )
    return angles[0], angles[1], altitude, as_number(tags.get(gps.GPSHPositioningError)) or math.nan


def exif_time(path: Path) -> tuple[float, bool] | None:
    """Unix time, and whether the photo states its time zone. Without one, its clock is read as UTC."""
    base, tags = ExifTags.Base, _tags(path, ExifTags.IFD.Exif)
    keys = base.DateTimeOriginal, base.SubsecTimeOriginal, base.OffsetTimeOriginal
    date, fraction, zone = (str(tags.get(key, "")).strip(" :\0") for key in keys)
    try:
        return parse_date(f"{date}.{fraction or 0}{zone}"), bool(zone)
    except ValueError:
        return None


def _tags(path: Path, directory: int) -> dict[int, Any]:
    try:
        if path.suffix.lower() in HEIC_SUFFIXES:
            from pillow_heif import is_supported, open_heif

            if is_supported(path):  # Phones also export JPEGs under this suffix.
                exif = Image.Exif()
                exif.load(open_heif(path).info["exif"])
                return exif.get_ifd(directory)
        with Image.open(path) as image:
            if "exif" not in image.info and image.format != "TIFF":  # Else Pillow decodes a whole PNG.
                return {}
            return image.getexif().get_ifd(directory)
    except Exception:  # Missing or damaged metadata is no reason to refuse a photo.
        return {}
