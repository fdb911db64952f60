"""Tables as people and spreadsheets save them: any separator, title lines, empty rows, decimal commas."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.sources.spelling import NUMBER, as_seconds, decimal_marks, parse_date, parse_number
from vpr.sources.titles import SECONDS, Column, Title, join_units, read_title

MAX_TABLE_BYTES = 1 << 30
MAX_LINE_LENGTH = 100_000

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_LINES = 200
_MAX_TITLES = 2000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|\d+")
_SPACED_NUMBERS = re.compile(r"\S*[^\s,](\s+[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?){2,}")
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//|sep=|```)")  # #REF! is a spreadsheet's error.


@dataclass(frozen=True, slots=True)
class Row:
    """A column is given by its key in `TextTable.columns`, or by its position."""

    table: "TextTable"
    line: int
    cells: list[str]

    def error(self, problem: str) -> VprError:
        return VprError(f"{self.table.path}, line {self.line}: {problem}")

    def text(self, column: str | int) -> str:
        index = self.table.columns.get(column) if isinstance(column, str) else column
        return self.cells[index] if index is not None and index < len(self.cells) else ""

    def number(self, column: str | int) -> float:
        """In the units of `Column.units`. NaN for an empty cell or an absent column."""
        number = self.parse_number(self.text(column))
        return number * self.table.scale(column) if isinstance(column, str) else number

    def parse_number(self, text: str) -> float:
        try:
            return parse_number(text, self.table.decimal_marks)
        except ValueError as error:
            raise self.error(str(error)) from None

    def seconds(self, column: str | int) -> float:
        """Unix time from seconds, milli-, micro- or nanoseconds, or from a date."""
        text, table = self.text(column), self.table
        unit = table.time_unit
        try:
            if ":" in text:
                seconds = parse_date(f"{self.text('date')} {text}" if text.index(":") <= 2 else text)
            else:
                seconds = as_seconds(parse_number(text, table.decimal_marks), unit)
        except ValueError as error:
            raise self.error(str(error)) from None
        # As in `sec,nanosec`. A second or more is the same time again, in a finer unit.
        if table.fraction and seconds.is_integer():
            fraction = self.number(table.fraction[0]) * table.fraction[1]
            return seconds if fraction >= 1 else seconds + fraction
        return seconds


class TextTable:
    """Iterating reads the rows from the file. `wanted` gives a key to each column that is looked for.

    A column that is read is read with all that its title says; a title that is unclear is refused.
    """

    def __init__(self, path: Path, wanted: Mapping[str, Column]) -> None:
        self.path, self._wanted = path, wanted
        sample = list(islice(text_lines(self.path), _SAMPLE_LINES))
        body = [line for _, line in sample if not _is_comment(line)]
        self.separator = max(_SEPARATORS, key=lambda separator: _fit(body, separator))
        self._sample = [_split(line, self.separator) for line in body]
        widths = Counter(map(_filled, self._sample))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)  # The commonest.
        marks = decimal_marks(cell for row in self._sample for cell in row)
        self.decimal_marks = marks or (".," if self.separator == ";" else ".")
        self.header: list[str] = []  # The titles as written; empty if the file has none.
        self._titles: dict[str, dict[int, Title]] = {}  # For each key, those that fit, by position.
        self._first_line = self._read_preamble(sample)
        self.columns = {key: _best(key, titles) for key, titles in self._titles.items()}
        self._scales: dict[str, float] = {}
        self.fraction: tuple[int, float] | None = (
            None  # Position and scale of the times' part below a second.
        )
        times = self._titles.get("time", {})
        fine = {index: title for index, title in times.items() if SECONDS.get(title.unit, 1) < 1}
        if fine and (whole := {index: title for index, title in times.items() if index not in fine}):
            self.columns["time"], index = _best("time", whole), _best("time", fine)
            self.fraction = index, SECONDS[fine[index].unit]

    @cached_property
    def time_unit(self) -> float | None:
        """Counts in a second, if the title says."""
        if "time" in self.columns and not self._titles["time"][self.columns["time"]].name:
            self.refuse_unread(re.compile(r"hour|min|hh|week").match, "is a part of the time; join the parts")
        return 1 / self.scale("time") if self.unit("time") else None

    def title(self, key: str) -> str:
        return self.header[self.columns[key]]

    def unit(self, key: str) -> str:
        return self._titles[key][self.columns[key]].unit if key in self.columns else ""

    def scale(self, key: str) -> float:
        """The factor that the title asks for."""
        if key not in self._scales:
            known, titles = self._wanted[key].units or {"": 1.0}, self._titles.get(key, {})
            if self.unit(key) not in known:
                hint = next((f"{key} [{unit}]" for unit in known if unit), key)
                raise self.error(
                    self.title(key), f"has a unit or remark that is not known; write it like {hint}"
                )
            if (
                len(titles) > 1
                and key != "time"
                and [title.name for title in titles.values()].count(key) != 1
            ):
                names = " and ".join(repr(self.header[index]) for index in titles)
                raise VprError(f"{self.path}: {names} could each be {key}; retitle or remove all but one")
            self._scales[key] = known[self.unit(key)]
        return self._scales[key]

    def check_alike(self, *keys: str) -> None:
        """In `x, y, z [mm]` the unit may be meant for all three."""
        stated = next((key for key in keys if abs(self.scale(key)) != 1), None)
        if stated and (
            bare := next((key for key in keys if key in self.columns and not self.unit(key)), None)
        ):
            raise self.error(
                self.title(bare), f"has no unit, unlike {self.title(stated)!r}; give each its own"
            )

    def refuse_unread(self, suspect: Callable[[str], object], problem: str) -> None:
        """Refuse a column of numbers that has no key, if its title, as lower-case words, is suspect."""
        known = {index for titles in self._titles.values() for index in titles}
        for index, title in enumerate(self.header):
            numeric = any(NUMBER.fullmatch(row[index]) for row in self._sample if index < len(row))
            if index not in known and numeric and suspect(" ".join(_WORD.findall(title)).lower()):
                raise self.error(title, problem)

    def error(self, title: str, problem: str) -> VprError:
        return VprError(f"{self.path}: the column {title[:60]!r} {problem}")

    def _read_preamble(self, sample: list[tuple[int, str]]) -> int:
        """Find the header among the titles and comments, and return the line where the data starts."""
        start = sample[-1][0] + 1 if sample else 0
        for number, line in sample:
            text = line.lstrip("#%/ ") if _is_comment(line) else line
            cells = _split(join_units(text) if self.separator == " " else text, self.separator)
            numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
            titles = {} if numbers else _find_titles(cells, self._wanted)
            if len(titles) > max(len(self._titles), min(1, len(self._wanted) - 1)):
                self.header, self._titles = cells, titles
            elif _is_comment(line):
                continue
            elif self._titles or (numbers and (_filled(cells) >= self.width or 2 * numbers > _filled(cells))):
                start = number
                break
            elif not numbers and _filled(cells) >= self.width:
                self.header = cells
        return start

    def __iter__(self) -> Iterator[Row]:
        for number, line in text_lines(self.path):
            if number < self._first_line or _is_comment(line):
                continue
            row = Row(self, number, _split(line, self.separator))
            if self.header and any(row.cells[len(self.header) :]) and self.separator != " ":
                raise row.error(
                    f"{len(row.cells)} values under {len(self.header)} titles; quote or remove the rest"
                )
            if row.cells != self.header:  # Files that were joined repeat it.
                yield row


def check_size(path: Path) -> None:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise VprError(f"{path} is over {MAX_TABLE_BYTES >> 30} GB; thin the table out")
    except OSError as error:
        raise VprError(f"cannot read {path}: {error.strerror}") from error


def text_lines(path: Path, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Those that are not empty, with their numbers."""
    check_size(path)
    try:
        with path.open(encoding="utf-8-sig", errors=errors) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
                if len(line) == MAX_LINE_LENGTH or "\0" in line:
                    raise UnicodeError
                if line.strip(' \t\n\x1a\xa0,;|"'):
                    yield number, line.rstrip()
    except OSError as error:
        raise VprError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise VprError(f"{path} is not a table in UTF-8 text; save it as 'CSV UTF-8'") from error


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


def read_table(path: Path, wanted: Mapping[str, Column] | None = None) -> TextTable:
    return TextTable(Path(path), wanted or {})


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


def _find_titles(cells: list[str], wanted: Mapping[str, Column]) -> dict[str, dict[int, Title]]:
    """A title goes to the first key that it fits."""
    found: dict[str, dict[int, Title]] = {}
    for index, cell in enumerate(cells[:_MAX_TITLES]):
        for key, column in wanted.items():
            if title := read_title(cell, column):
                found.setdefault(key, {})[index] = title
                break
    return found


def _best(key: str, titles: dict[int, Title]) -> int:
    """`timestamp` beats `time`, and `filename` beats `name`; but `z` beats `height`."""
    exact = key if key not in ("time", "name") else None
    return max(titles, key=lambda index: (titles[index].name == exact, len(titles[index].name)))
