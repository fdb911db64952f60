"""The results folder and the plain files in it."""

import atexit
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

LEDGER = ".vpr-results"  # Lists the files in a folder that are ours to replace.
COMMON_FILES = ("config.yaml", "summary.json", "report.html")
MODEL = "model.npz"


def check_output(out: Path | None, files: Collection[str], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a folder in which `files` would overwrite an input, or a file that is not an earlier result."""
    if out is None:
        return
    if out.exists() and not out.is_dir():
        raise VprError(f"{out} is a file; give --out a folder")
    ours, needed = _read_ledger(out), {path.resolve() for path in inputs if path is not None}
    if MODEL in ours and (out / MODEL).exists() and MODEL not in files and "config.yaml" in files:
        raise VprError(f"{out} holds a trained model and its config.yaml; give --out another folder")
    for path in (out / name for name in files):
        if path.resolve() in needed:
            raise VprError(f"{path} is an input and would be overwritten; give --out another folder")
        if os.path.lexists(path) and path.name not in ours:
            raise VprError(f"{path} was not written by vpr; move it, or give --out another folder")


def prepare_output(
    out: Path | None, command: str, files: Collection[str] = COMMON_FILES, inputs: Iterable[Path | None] = ()
) -> Path:
    """Make a folder ready for `files`. Earlier results of those names go; any other file is left alone."""
    check_output(out, files, inputs)
    folder = out or _fresh_folder(command)
    ours = _read_ledger(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (*files, LEDGER):
        (folder / name).unlink(missing_ok=True)
    _write_ledger(folder, ours.union(files))
    atexit.register(_release_unwritten, folder.absolute())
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


def _read_ledger(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(ledger.read_text("utf-8", "replace").splitlines()) if ledger.is_file() else set()


def _write_ledger(folder: Path, names: Iterable[str]) -> None:
    (folder / LEDGER).write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")


def _release_unwritten(folder: Path) -> None:
    """A name that we did not use in the end may become a user's own file."""
    with suppress(OSError):
        _write_ledger(folder, [name for name in _read_ledger(folder) if (folder / name).exists()])


def _fresh_folder(command: str) -> Path:
    stem = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        folder = Path("results", stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists():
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
