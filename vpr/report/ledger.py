"""Which files of a results folder are ours to replace, and which command is using it."""

import atexit
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from vpr.errors import VprError
from vpr.locking import FileLock

LEDGER, _LOCK = ".vpr-results", ".vpr-lock"
_DIGESTED_BYTES = 16 << 20  # Larger files are not the kind that one edits in place.


class LedgerEntry(NamedTuple):
    of_run: str = ""  # The command, if the folder's config.yaml describes this file.
    digest: str = ""  # Empty until the command has ended.

    def matches(self, path: Path) -> bool:
        return path.is_file() and not path.is_symlink() and self.digest in ("", _digest(path))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return xxh3_64_hexdigest(file.read(_DIGESTED_BYTES), path.stat().st_size)


def read_ledger(folder: Path) -> dict[str, LedgerEntry]:
    file = folder / LEDGER
    lines = file.read_text("utf-8", "replace").splitlines() if file.is_file() else []
    return {name: LedgerEntry(*rest[:2]) for name, *rest in (line.split("\t") for line in lines)}


def _write_ledger(folder: Path, entries: dict[str, LedgerEntry]) -> None:
    text = "".join("\t".join((name, *entry)) + "\n" for name, entry in sorted(entries.items()))
    (folder / LEDGER).unlink(missing_ok=True)
    (folder / LEDGER).write_text(text, "utf-8")


_claims: dict[Path, FileLock] = {}


def claim(folder: Path) -> None:
    """Keep other commands out of an existing folder, until `release_folders`."""
    if (key := folder.resolve()) not in _claims:
        try:
            _claims[key] = FileLock(key / _LOCK)
        except BlockingIOError as error:
            raise VprError(
                f"another vpr command is writing to {folder}; give --out another folder"
            ) from error


def enter(folder: Path, files: Collection[str], command: str) -> None:
    """Note files that are about to be written, so that they count as ours even after a crash."""
    entry = LedgerEntry(command if "config.yaml" in files else "")
    _write_ledger(folder, read_ledger(folder) | dict.fromkeys(files, entry))


@atexit.register
def release_folders() -> None:
    """Record what was written. A name that we did not use in the end may become a user's own file."""
    while _claims:
        folder, lock = _claims.popitem()
        with closing(lock), suppress(OSError):
            entries = read_ledger(folder)
            written = {
                name: entry._replace(digest=entry.digest or _digest(folder / name))
                for name, entry in entries.items()
                if (folder / name).is_file()
            }
            if written != entries:
                _write_ledger(folder, written)
