"""Tables as people and spreadsheets save them: any separator, title lines, empty rows, decimal commas."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.sources.spelling import NUMBER, as_seconds, decimal_marks, parse_date, parse_number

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
_SPACED_NUMBERS = re.compile(r"\S*[^\s,](\s+[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?){2,}")
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//|sep=|```)")  # #REF! is a spreadsheet's error.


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
            return parse_number(text, self.table.decimal_marks)
        except ValueError as error:
            raise self.error(str(error)) from None

    def seconds(self, column: str | int) -> float:
        """Unix time from seconds, milli-, micro- or nanoseconds, or from a date."""
        text = self.text(column)
        try:
            if ":" in text:
                return parse_date(text)
            return as_seconds(parse_number(text, self.table.decimal_marks), self.table.time_unit)
        except ValueError as error:
            raise self.error(str(error)) from None


class Table:
    """Iterating reads the rows from the file. `patterns` maps a key to a pattern for its column's title."""

    def __init__(self, path: Path, patterns: Mapping[str, str]) -> None:
        self.path = path
        sample = list(islice(self._lines(), _SAMPLE_LINES))
        body = [line for _, line in sample if not _is_comment(line)]
        self.separator = max(_SEPARATORS, key=lambda separator: _fit(body, separator))
        rows = [_split(line, self.separator) for line in body]
        widths = Counter(map(_filled, rows))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)  # The commonest.
        marks = decimal_marks(cell for row in rows for cell in row)
        self.decimal_marks = marks or (".," if self.separator == ";" else ".")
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
            numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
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


def check_times(path: Path, times: Sequence[float]) -> None:
    """Refuse times that a spreadsheet has spoilt."""
    distinct = np.unique(times)
    if 2 * len(distinct) < len(times):
        raise VprError(
            f"{path}: most times repeat, as if a spreadsheet rounded them; export all their digits"
        )
    steps = np.sort(np.diff(distinct))
    if len(steps) and distinct[0] > 36_526 and distinct[-1] < 73_050 and steps[(len(steps) - 1) // 2] < 2e-4:
        raise VprError(f"{path}: the times look like a spreadsheet's day numbers; format them as dates")


def read_table(path: Path, patterns: Mapping[str, str] | None = None) -> Table:
    return Table(Path(path), patterns or {})


def _is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip().replace("\t", " ") if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    if not line.isascii():  # Word processors and input methods bring look-alikes of signs, digits and spaces.
        cells = [_plain_number(cell) for cell in cells]
    return [cell.strip() for cell in cells]


def _plain_number(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return plain if NUMBER.fullmatch(plain.replace(" ", "")) else cell


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _fit(lines: list[str], separator: str) -> float:
    """The share of lines that the separator splits; half is enough, because titles are not split."""
    split = [line for line in lines if len(_split(line, separator)) > 1]
    if separator == ",":  # Not the decimal commas of numbers between spaces.
        split = [line for line in split if not _SPACED_NUMBERS.fullmatch(line.replace('"', "").strip())]
    return min(0.5, len(split) / max(1, len(lines)))


def _find_columns(cells: list[str], patterns: Mapping[str, str]) -> dict[str, int]:
    """Of several fitting titles the longest wins: `timestamp` over `time`, `filename` over `name`."""
    titles = [re.sub(r"\[.*?\]|\(.*?\)|[\W_]", "", cell.lower()) for cell in cells]
    columns = {}
    for key, pattern in patterns.items():
        if fitting := [title for title in titles if re.fullmatch(pattern, title)]:
            columns[key] = titles.index(max(fitting, key=len))
    return columns
