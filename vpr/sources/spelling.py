"""Numbers and times as they are written in tables. A ValueError says what is unclear and how to mend it."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")

_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "\u2013", "\u2014"}
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_MOMENT = re.compile(
    r"(?P<date>.+?),?[T ]+(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d+)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y:%m:%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")
_WORDED_DATES = ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def decimal_marks(cells: Iterable[str]) -> str:
    """The marks that some cell can only be using for decimals."""
    clear = (cell for cell in cells if NUMBER.fullmatch(cell) and not _AMBIGUOUS.fullmatch(cell))
    last = ((cell, re.findall("[.,]", cell)[-1:]) for cell in clear)
    return "".join({marks[0] for cell, marks in last if marks and cell.count(marks[0]) == 1})


def parse_number(text: str, marks: str = ".") -> float:
    """NaN if it is missing. `marks` are the table's decimal marks."""
    if "," not in text and "." in marks:
        with suppress(ValueError):
            return float(text)
    if text.lower() in _MISSING:
        return math.nan
    if (match := _AMBIGUOUS.fullmatch(text)) and match[1] not in marks:
        raise ValueError(f"{text!r} may hold thousands or decimals; write numbers like 1234.5")
    if not match and (grouped := _GROUPED.fullmatch(text)):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number; write it like 1234.5") from None


def as_number(value: Any) -> float:
    """NaN for anything else, in metadata that may be absent or damaged."""
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def as_seconds(time: float, unit: float | None = None) -> float:
    """Without a stated unit, magnitude tells it: no recording is stamped after the year 5000."""
    return time / (unit or (1e9 if time > 1e17 else 1e6 if time > 1e14 else 1e3 if time > 1e11 else 1))


def parse_date(text: str) -> float:
    """Unix time. The date is in UTC unless it says otherwise."""
    match, days = _MOMENT.fullmatch(text[:80].upper()), set()
    date = match["date"] if match else ""
    for spelling in (*_DATES, *_WORDED_DATES):
        with suppress(ValueError):
            days.add(datetime.strptime(date, spelling).replace(tzinfo=timezone.utc))
        if days and spelling.startswith("%Y"):
            break
    if not match or len(days) != 1:
        problem = "may give the day or the month first" if days else "is not a time"
        raise ValueError(f"{text[:40]!r} {problem}; write seconds, or a date like 2024-03-31 14:05:09.5")
    hour = int(match["hour"]) % 12 + 12 * (match["half"] == "PM") if match["half"] else int(match["hour"])
    offset = (60 * int(match["hours"] or 0) + int(match["minutes"] or 0)) * (
        -1 if match["sign"] == "-" else 1
    )
    minutes = 60 * hour + int(match["minute"]) - offset
    return days.pop().timestamp() + 60 * minutes + float(match["second"].replace(",", "."))


def as_date(time: float) -> str:
    try:
        return f"{datetime.fromtimestamp(time, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError, OSError):
        return f"{time:g} s"
