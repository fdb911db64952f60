"""Image files in a folder."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.sources.geotags import photo_position
from vpr.sources.images import find_images, read_image
from vpr.sources.source import Entry, Source
from vpr.sources.spelling import as_seconds

# Unix time since 2001, in seconds, milli-, micro- or nanoseconds.
_STAMP_NAME = re.compile(r"1[0-9]{9}(\.[0-9]+|([0-9]{3}){0,3})")
_UNSUPPORTED = {".avif", ".gif", ".jxl", ".exr", ".dng", ".cr2", ".cr3", ".nef", ".arw"}


class FileSource(Source):
    """One file for each frame."""

    def list_files(self, paths: Sequence[Path], stamps: Sequence[float] | None) -> None:
        if not paths:
            raise VprError(f"{self.path} holds no images, bag or data set; give the folder that does")
        self.paths, self.stamps = paths, stamps
        self.total, self.stamped = len(paths), stamps is not None
        if self._geotags:
            self._geotags.named.share_among(paths)

    def name_of(self, index: int) -> str:
        return self.paths[index].name

    def pose_of(self, index: int) -> np.ndarray | None:
        """Known without reading the image."""
        return None

    def read(self, index: int) -> Frame:
        path, side = self.paths[index], None if self.calibration.camera else self.preferred_side
        return Frame(read_image(path, side), gps=photo_position(path), name=self.name_of(index))

    def load(self, index: int) -> Frame:
        return self.calibration.apply(self.read(index))

    def entries(self) -> Iterator[Entry]:
        for index, path in enumerate(self.paths):
            yield Entry(index, self.stamps[index] if self.stamps else None, partial(self.load, index), path)

    _files = entries


class FolderSource(FileSource):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        paths = find_images(path, settings.recursive) or self._only_subfolder()
        if others := [child for child in path.iterdir() if child.suffix.lower() in _UNSUPPORTED]:
            remark = f"{len(others)} images such as {min(others).name} are in a format that is not read"
            if not paths:
                raise VprError(f"{path}: {remark}; convert them to JPEG or PNG")
            self.note(f"{remark}.")
        stamps = None
        if all(_STAMP_NAME.fullmatch(file.stem) for file in paths):
            paths.sort(key=lambda file: as_seconds(float(file.stem)))
            stamps = [as_seconds(float(file.stem)) for file in paths]
        self.list_files(paths, stamps)

    def name_of(self, index: int) -> str:
        return self.paths[index].relative_to(self.path).as_posix()

    def _only_subfolder(self) -> list[Path]:
        paths = find_images(self.path, recursive=True)
        folders = list(dict.fromkeys(str(file.parent.relative_to(self.path)) for file in paths))
        if len(folders) > 1:
            raise VprError(
                f"{self.path} has images only in subfolders ({', '.join(folders[:8])}); "
                "give one of them, or read them all with --set source.recursive=true"
            )
        return paths
