"""Tells what a path holds, and opens it."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.sources.bags.files import bag_files
from vpr.sources.colmap import ColmapSource, find_models
from vpr.sources.folder import FileSource, FolderSource
from vpr.sources.geotags import check_at_names
from vpr.sources.images import IMAGE_SUFFIXES
from vpr.sources.source import Source

# The first that fits is imported and used.
_SOURCES: list[tuple[Callable[[Path], object], str, str]] = [
    (
        lambda path: any((path / top / "cam0/data.csv").is_file() for top in ("mav0", ".")),
        "euroc",
        "EurocSource",
    ),
    (lambda path: (path / "rgb.txt").is_file(), "tum", "TumSource"),
    (lambda path: any((path / name).is_dir() for name in ("image_0", "image_2")), "kitti", "KittiSource"),
    (find_models, "colmap", "ColmapSource"),
    (bag_files, "bags.source", "BagSource"),
    (Path.is_dir, "folder", "FolderSource"),
    (Path.is_file, "video", "VideoSource"),
]


def open_source(
    path: Path,
    settings: SourceSettings | None = None,
    poses: Path | None = None,
    preferred_side: int | None = None,
) -> Source:
    """Open a bag, an image folder, a video or a data set. `poses` replaces any odometry that it holds."""
    path = Path(path)
    try:
        path.stat()
        if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
            raise VprError(
                f"{path} is a single image; give its folder, or use `vpr query` to look it up in a map"
            )
        kind = next(((module, name) for fits, module, name in _SOURCES if fits(path)), None)
        if kind is None:
            raise VprError(f"{path} is neither a file nor a folder; give a bag, an image folder or a video")
        source_type = getattr(import_module(f"vpr.sources.{kind[0]}"), kind[1])
        source: Source = source_type(path, settings or SourceSettings(), preferred_side)
    except FileNotFoundError as error:
        raise VprError(f"{error.filename} does not exist; check the path") from error
    except OSError as error:
        raise VprError(f"cannot read {error.filename or path}: {error.strerror}") from error
    topics = [name for name, value in source.settings if name.endswith("_topic") and value]
    if topics and not kind[0].startswith("bags"):
        source.note(f"This is no bag, so source.{topics[0]} has no effect.")
    if poses is not None:
        try:
            source.use_poses(Path(poses))
        except VprError:
            source.close()
            raise
    return source


def open_photos(folder: Path, settings: SourceSettings, preferred_side: int | None = None) -> FileSource:
    """Open a folder or a COLMAP model whose positions are to go into a map."""
    if find_models(folder):
        return ColmapSource(folder, settings, preferred_side)
    source = FolderSource(folder, settings, preferred_side)
    if not settings.geotags:
        check_at_names(source.paths)
    return source
