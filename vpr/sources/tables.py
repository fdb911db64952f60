"""Tables as people and spreadsheets save them: any separator, title lines, empty rows, decimal commas."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path

from vpr.errors import VprError

MAX_TABLE_BYTES = 1 << 30
MAX_LINE_LENGTH = 100_000

# Patterns for column titles, matched in lower case without units, spaces or punctuation.
TIME = (
    r"(gps|unix|utc|epoch|fieldheader|header)?(t|time|timestamp|stamp|datetime)(s|secs?|seconds|[mun]s|utc)?"
    r"|sec(ond)?s?"
)
NAME = r"(source)?(image|img|photo|picture|file)(file)?(name|path)?|name|path|label"

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_LINES = 200
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "\u2013", "\u2014"}
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_ISO_TIME = re.compile(
    r"(\d{4})[-/:.](\d\d?)[-/:.](\d\d?)[T ]+(\d\d?):(\d\d):(\d\d)([.,]\d+)? ?(?:Z|UTC|([-+]\d\d):?(\d\d)?)?"
)


@dataclass(frozen=True, slots=True)
class Row:
    """A column is given by its key in `Table.columns`, or by its position."""

    table: "Table"
    line: int
    cells: list[str]

    def error(self, problem: str) -> VprError:
        return VprError(f"{self.table.path}, line {self.line}: {problem}")

    def text(self, column: str | int) -> str:
        index = self.table.columns.get(column) if isinstance(column, str) else column
        return self.cells[index] if index is not None and index < len(self.cells) else ""

    def number(self, column: str | int) -> float:
        """NaN for an empty cell or an absent column."""
        return self.parse_number(self.text(column))

    def parse_number(self, text: str) -> float:
        try:
            return float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            if text.lower() in _MISSING:
                return math.nan
            raise self.error(f"{text[:40]!r} is not a number; write it like 1234.5") from None

    def seconds(self, column: str | int) -> float:
        """Unix time from seconds, milli-, micro- or nanoseconds, or from a date (UTC unless it says)."""
        text = self.text(column)
        if _NUMBER.fullmatch(text) or text.lower() in _MISSING:
            return as_seconds(self.parse_number(text), self.table.time_unit)
        try:
            if match := _ISO_TIME.fullmatch(text):
                year, month, day, hour, minute, second = map(int, match.groups()[:6])
                moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
                fraction, hours, minutes = (part or "0" for part in match.groups()[6:])
                offset = 3600 * int(hours) + 60 * int(hours.rstrip("0123456789") + minutes)
                return moment + self.parse_number(fraction) - offset
        except ValueError:
            pass
        raise self.error(f"{text[:40]!r} is not a time; write seconds, or a date like 2024-03-31 14:05:09.5")


def as_seconds(time: float, unit: float | None = None) -> float:
    """Without a stated unit, magnitude tells it: no recording is stamped after the year 5000."""
    return time / (unit or (1e9 if time > 1e17 else 1e6 if time > 1e14 else 1e3 if time > 1e11 else 1))


class Table:
    """Iterating reads the rows from the file. `patterns` maps a key to a pattern for its column's title."""

    def __init__(self, path: Path, patterns: Mapping[str, str]) -> None:
        self.path = path
        sample = list(islice(self._lines(), _SAMPLE_LINES))
        body = [line for _, line in sample if not _is_comment(line)]
        self.separator = max(_SEPARATORS, key=lambda separator: _fit(body, separator))
        self.width = _commonest([_filled(_split(line, self.separator)) for line in body])[0]
        self.header: list[str] = []  # The titles as written; empty if the file has none.
        self.columns: dict[str, int] = {}
        self._first_line = self._read_preamble(sample, patterns)
        title = self.header[self.columns["time"]].lower() if "time" in self.columns else ""
        unit = re.search(r"[^a-z](n|u|m)s(ec)?\b", title.replace("\u00b5", "u"))
        self.time_unit = {"n": 1e9, "u": 1e6, "m": 1e3}[unit[1]] if unit else None

    def _lines(self) -> Iterator[tuple[int, str]]:
        try:
            if self.path.stat().st_size > MAX_TABLE_BYTES:
                raise VprError(f"{self.path} is over {MAX_TABLE_BYTES >> 30} GB; thin the table out")
            with self.path.open(encoding="utf-8-sig") as file:
                for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
                    if len(line) == MAX_LINE_LENGTH or "\0" in line:
                        raise UnicodeError
                    if line.strip(' \t\n\x1a\xa0,;|"'):
                        yield number, line.rstrip()
        except OSError as error:
            raise VprError(f"cannot read {self.path}: {error.strerror}") from error
        except UnicodeError as error:
            raise VprError(f"{self.path} is not a table in UTF-8 text; save it as 'CSV UTF-8'") from error

    def _read_preamble(self, sample: list[tuple[int, str]], patterns: Mapping[str, str]) -> int:
        """Find the header among the titles and comments, and return the line where the data starts."""
        start = sample[-1][0] + 1 if sample else 0
        for number, line in sample:
            cells = _split(line.lstrip("#%/ ") if _is_comment(line) else line, self.separator)
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if self.separator == " ":  # Units, as in "x [m]", are not columns.
                cells = [cell for cell in cells if not cell.startswith(("[", "("))]
            columns = {} if numbers else _find_columns(cells, patterns)
            if len(columns) > max(len(self.columns), min(1, len(patterns) - 1)):
                self.header, self.columns = cells, columns
            elif _is_comment(line):
                continue
            elif self.columns or (numbers and (_filled(cells) >= self.width or 2 * numbers > _filled(cells))):
                start = number
                break
            elif not numbers and _filled(cells) >= self.width:
                self.header = cells
        return start

    def __iter__(self) -> Iterator[Row]:
        for number, line in self._lines():
            if number < self._first_line or _is_comment(line):
                continue
            row = Row(self, number, _split(line, self.separator))
            if self.header and any(row.cells[len(self.header) :]) and self.separator != " ":
                raise row.error(
                    f"{len(row.cells)} values under {len(self.header)} titles; quote or remove the rest"
                )
            if row.cells != self.header:  # Files that were joined repeat it.
                yield row


def read_table(path: Path, patterns: Mapping[str, str] | None = None) -> Table:
    return Table(Path(path), patterns or {})


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%", "//", "sep="))


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip().replace("\t", " ") if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip() for cell in cells]


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _commonest(widths: list[int]) -> tuple[int, int]:
    """The commonest width, the larger of equals, and how many lines have it."""
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(0, 0))


def _fit(lines: list[str], separator: str) -> float:
    """The share of lines that the separator splits. Spaces and commas also occur inside cells."""
    rows = [_split(line, separator) for line in lines]
    if separator == "," and any(
        re.fullmatch(r"[-+\d.eE]+(\s+[-+\d.eE]+)+", cell) for row in rows for cell in row
    ):
        return 0  # Decimal commas between spaces.
    return min(0.5, sum(len(row) > 1 for row in rows) / max(1, len(rows)))


def _find_columns(cells: list[str], patterns: Mapping[str, str]) -> dict[str, int]:
    """Of several fitting titles the longest wins: `timestamp` over `time`, `filename` over `name`."""
    titles = [re.sub(r"\[.*?\]|\(.*?\)|[\W_]", "", cell.lower()) for cell in cells]
    columns = {}
    for key, pattern in patterns.items():
        if fitting := [title for title in titles if re.fullmatch(pattern, title)]:
            columns[key] = titles.index(max(fitting, key=len))
    return columns
