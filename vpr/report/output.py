"""The results folder and the plain files in it."""

import csv
import json
import math
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from vpr.config import Settings, dump_settings
from vpr.errors import VprError
from vpr.report import ledger

COMMON_FILES = ("config.yaml", "summary.json", "report.html")
MODEL = "model.npz"


def check_output(out: Path | None, files: Collection[str], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a folder that is in use, or where `files` would mix with other results or overwrite anything
    but an earlier result.
    """
    if out is None or not out.exists():
        return
    if not out.is_dir():
        raise VprError(f"{out} is a file; give --out a folder")
    ledger.claim(out)
    ours, needed = ledger.read_ledger(out), {path.resolve() for path in inputs if path is not None}
    if MODEL in ours and (out / MODEL).exists() and MODEL not in files and "config.yaml" in files:
        raise VprError(f"{out} holds a trained model and its config.yaml; give --out another folder")
    for path in (out / name for name in files):
        if path.resolve() in needed:
            raise VprError(f"{path} is an input and would be overwritten; give --out another folder")
        if os.path.lexists(path) and not (path.name in ours and ours[path.name].matches(path)):
            raise VprError(
                f"{path} was not written by vpr, or was changed since; move it, or give --out another folder"
            )
    others = [
        out / name
        for name, entry in ours.items()
        if entry.of_run and name not in files and (out / name).exists()
    ]
    # Results that this command reads, such as the demo's bag, belong with its own.
    if "config.yaml" in files and others and needed.isdisjoint(map(Path.resolve, others)):
        raise VprError(
            f"{out} holds {others[0].name} from `vpr {ours[others[0].name].of_run}`, which would be mixed "
            "with these results; give --out another folder"
        )


def prepare_output(
    out: Path | None, command: str, files: Collection[str] = COMMON_FILES, inputs: Iterable[Path | None] = ()
) -> Path:
    """Make a folder ready for `files`. Earlier results of those names go; any other file is left alone."""
    folder = out or _fresh_folder(command)
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
    check_output(folder, files, inputs)
    for name in files:
        (folder / name).unlink(missing_ok=True)
    ledger.enter(folder, files, command)
    return folder


@contextmanager
def staged_output(out: Path | None, command: str, files: Collection[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the folder and a draft folder, whose `files` replace earlier results only if all goes well."""
    folder = prepare_output(out, command, ())
    with TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        yield folder, Path(draft)
        prepare_output(folder, command, files)
        for name in files:
            with suppress(FileNotFoundError):
                Path(draft, name).rename(folder / name)


def _fresh_folder(command: str) -> Path:
    stem = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("results").mkdir(exist_ok=True)
    for attempt in count(1):
        folder = Path("results", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


class CsvWriter:
    """Writes rows as they come. None and NaN are empty cells, and no text can become a formula."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._file = path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
        self._writer = csv.writer(self._file)
        self._writer.writerow(columns)

    def write(self, row: Iterable[object]) -> None:
        self._writer.writerow(map(_cell, row))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "CsvWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def path_cell(path: Path | str) -> str:
    """A path that opens as it stands: `./` does for an @ name what the quote does for other text."""
    return f"./{path}" if _is_formula(str(path)) else str(path)


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@"))


def _cell(value: object) -> object:
    if isinstance(value, str | Path):
        return f"'{value}" if _is_formula(str(value)) else str(value)
    if isinstance(value, float | np.floating):
        return str(value) if math.isfinite(value) else ""
    return value


def write_json(path: Path, content: object, indent: int | None = 2) -> None:
    """Strict JSON: numpy values become plain ones, and NaN becomes null."""
    path.write_text(json.dumps(_plain(content), indent=indent) + "\n", "utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_config(folder: Path, settings: Settings) -> None:
    (folder / "config.yaml").write_text(dump_settings(settings), "utf-8")
