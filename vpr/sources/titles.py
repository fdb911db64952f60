"""What a column's title says: a name, then perhaps a unit and a direction, as in `x_mm` or `Lon (deg W)`."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple


class Column(NamedTuple):
    pattern: str  # For the name, in lower case and without spaces or punctuation.
    units: Mapping[str, float] | None = None  # The factor for each spelling. None: the column holds text.


class Title(NamedTuple):
    name: str
    unit: str


def units(*spellings: tuple[str, float]) -> dict[str, float]:
    return {"": 1.0} | {word: factor for words, factor in spellings for word in words.split()}


def directed(measures: Mapping[str, float], positive: str, negative: str = "") -> dict[str, float]:
    """Each of the measures alone, and before or after each direction."""
    return {
        spelling: factor * sign
        for measure, factor in measures.items()
        for direction, sign in units((positive, 1), (negative, -1)).items()
        for spelling in (measure + direction, direction + measure)
    }


METRES = units(
    ("m meter meters metre metres", 1),
    ("mm millimeters millimetres", 1e-3),
    ("cm centimeters centimetres", 1e-2),
    ("km kilometers kilometres", 1e3),
    ("ft foot feet", 0.3048),
    ("in inch inches", 0.0254),
)
RADIANS = units(("rad rads radian radians", 1), ("deg degs degree degrees", math.pi / 180))
DEGREES = units(
    ("deg degs degree degrees dd dms", 1), ("rad rads radian radians", 180 / math.pi), ("e7", 1e-7)
)
SECONDS = units(
    ("s sec secs second seconds", 1),
    ("ms msec msecs millis millisec millisecond milliseconds", 1e-3),
    ("us usec usecs micros microsec microsecond microseconds", 1e-6),
    ("ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds", 1e-9),
    ("min minutes", 60),
    ("h hours", 3600),
)

NAME = Column(r"(source)?(image|img|photo|picture|file)(file)?(name|path)?|name|path|label")
TIME = Column(
    r"(gps|unix|utc|epoch|ros|field|header)*(t|tv|time|timestamp|stamp|datetime)(utc)?"
    r"|(?=sec|[mun]s|milli|micro|nano)",  # A unit alone, as in `sec,nanosec`.
    SECONDS,
)
HEIGHT = r"(ellipsoid(al)?)?(height|alt|altitude|ele|elev|elevation)"

# Remarks that change no value.
_IDLE = re.compile(
    r"\b(in(?= \w)|decimal|wgs ?84|utc|gmt|unix|epoch|since( 1970)?|iso ?8601|ccw|(anti|counter)-?clockwise"
    r"|enu|a?msl|asl|hae|above( mean)? sea ?level|ellipsoid(al)?|odom|map|world)\b"
)
_BRACKETS = re.compile(r"[\[({]([^\[({]*?)[\])}]")


def read_title(cell: str, column: Column) -> Title | None:
    """None if the title is another column's. The unit is as written, and may be unknown."""
    text = unicodedata.normalize("NFKC", cell[:200].replace("\u00ba", "\u00b0")).lower()
    text = text.replace("\u03bc", "u").replace("\u00b0", " deg ").replace("_", " ")
    outside = _BRACKETS.sub(" ", text)
    if column.units is None:
        name = re.sub(r"\W", "", outside)
        return Title(name, "") if re.fullmatch(column.pattern, name) else None
    name = re.sub(r"\W", "", _IDLE.sub("", outside))
    spellings = "|".join(filter(str.isalnum, column.units))
    if not (match := re.fullmatch(f"(?P<name>{column.pattern})(?P<unit>{spellings}|)", name)):
        return None
    # Signs stay, because `(-W)` and `(UTC-5)` must not pass for `(W)` and `(UTC)`.
    remark = re.sub(r"[\s,;./]", "", _IDLE.sub("", " ".join(_BRACKETS.findall(text))))
    return Title(match["name"], remark if remark == match["unit"] else match["unit"] + remark)


def join_units(line: str) -> str:
    """Keep `x [m]` in one piece where spaces part the titles."""
    return re.sub(r"(?<=\S)\s+(?=[\[({])", "", _BRACKETS.sub(lambda unit: "_".join(unit[0].split()), line))
