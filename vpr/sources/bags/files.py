"""Which files make up a bag. Content decides, because suffixes mislead: x.bag may be a ROS 2 folder."""

import re
from pathlib import Path

from vpr.sources.images import IMAGE_SUFFIXES, natural_key

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_MAGIC = {b"#ROSBAG V": "ros1", b"\x89MCAP0\r\n": "mcap", b"SQLite format 3\0": "sqlite", ZSTD_MAGIC: "zstd"}
_STORAGE_NAME = re.compile(r"(?i)[^.].*\.(bag|db3|mcap)(\.active|\.zstd?)?")


def storage_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(16)
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None)


def bag_files(path: Path) -> list[Path]:
    """The storage files on disk, whatever metadata.yaml lists. Empty if `path` is no bag."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path] if path.is_file() and (storage_kind(path) or _STORAGE_NAME.fullmatch(path.name)) else []
    names = {child.name for child in path.iterdir()}
    stored = sorted(filter(_STORAGE_NAME.fullmatch, names), key=natural_key)
    if (
        stored
        and "metadata.yaml" not in names
        and any(Path(n).suffix.lower() in IMAGE_SUFFIXES for n in names)
    ):
        images = sum(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in names)
        if images > len(stored):  # Images beside the bag that they were extracted from.
            return []
    # `rosbag reindex` leaves x.orig.bag beside x.bag, and a recorder that dies while compressing leaves both.
    copies = {name for name in stored if {name.replace(".orig.", "."), Path(name).stem} & names - {name}}
    return [path / name for name in stored if name not in copies and (path / name).is_file()]
