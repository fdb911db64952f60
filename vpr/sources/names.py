"""Pairing image files with the names that a table lists."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from vpr.errors import VprError

T = TypeVar("T")
Folders = tuple[str, ...]  # The innermost first.


class ByName(Generic[T]):
    """Values listed by image name, whatever the letter case or slashes, with or without folder or suffix."""

    def __init__(self, table: Path, same: Callable[[T, T], bool]) -> None:
        self._table, self._same = table, same
        self._entries: dict[str, list[tuple[Folders, T]]] = {}
        self._images: dict[str, dict[Folders, Path]] = {}

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, name: str, value: T) -> None:
        base, folders = _parts(name)
        self._entries.setdefault(base, []).append((folders, value))

    def share_among(self, images: Iterable[Path]) -> None:
        """Name all the images, so that `a/1.jpg` does not get the line of `b/1.jpg`."""
        for image in images if self._entries else ():
            base, folders = self._listed(image)
            self._images.setdefault(base, {})[folders] = image

    def find(self, image: Path) -> T | None:
        """The entry that shares the most folders with the image."""
        base, folders = self._listed(image)
        if not (entries := self._entries.get(base)):
            return None
        fits = [_fit(listed, folders) for listed, _ in entries]
        best = max(fits)
        (listed, value), *others = (entry for fit, entry in zip(fits, entries, strict=True) if fit == best)
        rivals = {_fit(listed, at): path for at, path in self._images.get(base, {}).items() if at != folders}
        if rivals and max(rivals) > best:
            return None
        if best in rivals:
            raise VprError(
                f"{self._table} does not tell {image} from {rivals[best]}; add the folders to its names"
            )
        if not all(self._same(value, other) for _, other in others):
            raise VprError(f"{self._table} gives several positions for {image}; keep one, or add the folders")
        return value

    def _listed(self, image: Path) -> tuple[str, Folders]:
        base, folders = _parts(str(image.absolute()))
        return base if base in self._entries else base.rpartition(".")[0], folders


def _parts(name: str) -> tuple[str, Folders]:
    *folders, base = PureWindowsPath(unicodedata.normalize("NFKC", name).casefold()).parts or ("",)
    return base, tuple(folders[::-1])


def _fit(listed: Folders, folders: Folders) -> tuple[int, bool]:
    """How many folders agree, and whether those are all that are listed."""
    pairs = enumerate(zip(listed, folders, strict=False))
    depth = next((depth for depth, (one, other) in pairs if one != other), min(len(listed), len(folders)))
    return depth, depth == len(listed)
