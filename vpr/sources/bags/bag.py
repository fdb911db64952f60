"""A recording as one stream of messages, however many files hold it. The files are only ever read."""

import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from vpr.errors import VprError
from vpr.sources.bags.files import ZSTD_MAGIC, bag_files, storage_kind
from vpr.sources.bags.salvage.mcap import McapStorage
from vpr.sources.bags.salvage.ros1 import Ros1Storage
from vpr.sources.bags.salvage.sqlite import SqliteStorage
from vpr.sources.bags.sound import SoundStorage
from vpr.sources.bags.storage import DAMAGE, Channel, Message, Payload, Storage, decompress, merge, zstd
from vpr.sources.bags.video_types import read_packet
from vpr.sources.roles import IMAGES, TRANSFORMS, VIDEOS

_SALVAGERS: dict[str, Callable[[Path], Storage]] = {
    "ros1": Ros1Storage,
    "mcap": McapStorage,
    "sqlite": SqliteStorage,
}
_SPARE_DISK_BYTES = 256 << 20
_MAX_METADATA_BYTES = 16 << 20


class Bag:
    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        self.types: dict[str, str] = {}  # By topic.
        self.counts: Counter[str] = Counter()  # What the files say that they hold.
        self.promised: Counter[str] = Counter()  # What metadata.yaml says.
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._storages: list[Storage] = []
        try:
            self._open(path, bag_files(path))
        except BaseException:
            self.close()
            raise

    def _open(self, path: Path, files: list[Path]) -> None:
        failures = []
        for file in files:
            readable = self._prepare(file)
            try:
                storage = _open_storage(readable, is_first=not self._storages)
            except (VprError, *DAMAGE) as error:
                vague = f"{file} is empty, or damaged at its very start; copy it again"
                failures.append(str(error) if isinstance(error, VprError) else vague)
                continue
            self._storages.append(storage)
            for key, channel in storage.channels.items():
                self.types[channel.topic] = channel.type
                self.counts[channel.topic] += storage.counts[key]
            if storage.unfinished or storage.lost_bytes:
                self.notes.append(
                    f"{file.name} is cut short or damaged: {storage.counts.total()} messages were recovered; "
                    f"about {storage.lost_bytes // 1000:,} KB are lost, and whatever was never written."
                )
        if not self._storages:
            raise VprError(failures[0])
        self.notes += [f"Left out: {failure}." for failure in failures]
        self._storages.sort(key=lambda storage: storage.start)
        if files != [path]:
            self._compare_with_metadata(files)

    def _compare_with_metadata(self, files: list[Path]) -> None:
        """The metadata is only a promise: it may be stale, empty or absent, and the files are read anyway."""
        path = files[0].with_name("metadata.yaml")
        with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
            with path.open("rb") as file:
                about = yaml.safe_load(file.read(_MAX_METADATA_BYTES))["rosbag2_bagfile_information"]
            listed = {Path(name).name.removesuffix(".zstd") for name in about["relative_file_paths"]}
            present = {file.name.removesuffix(".zstd") for file in files}
            if missing := sorted(listed - present):
                self.notes.append(f"metadata.yaml lists files that are missing: {', '.join(missing)}.")
            if unlisted := sorted(present - listed):
                self.notes.append(f"Also read, though metadata.yaml omits them: {', '.join(unlisted)}.")
            for entry in about["topics_with_message_count"]:
                self.promised[entry["topic_metadata"]["name"]] += int(entry["message_count"])

    def _prepare(self, file: Path) -> Path:
        """The file itself, or a temporary copy that is unpacked or has its write-ahead log applied."""
        if storage_kind(file) == "zstd":
            return self._unpack(file)
        log = Path(f"{file.resolve()}-wal")
        if not (log.is_file() and log.stat().st_size):
            return file
        copy = self._temporary(file, file.stat().st_size + 2 * log.stat().st_size)
        shutil.copyfile(file, copy)
        shutil.copyfile(log, f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.notes.append(f"{file.name} was not closed; the messages in {log.name} are included.")
        except sqlite3.Error:
            self.notes.append(
                f"{log.name} cannot be applied, so its {log.stat().st_size} bytes are left out."
            )
        return copy

    def _unpack(self, file: Path) -> Path:
        copy = self._temporary(file, file.stat().st_size)
        with zstd.open(file) as packed, copy.open("wb") as unpacked:
            try:
                while block := packed.read1(1 << 20):
                    _check_space(copy.parent, len(block), file)
                    unpacked.write(block)
            except (EOFError, zstd.ZstdError):
                self.notes.append(
                    f"{file.name} is cut short or damaged after {unpacked.tell() // 1000:,} KB."
                )
        return copy

    def _temporary(self, file: Path, size: int) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="vpr-bag-")
        _check_space(Path(self._scratch.name), size, file)
        return Path(self._scratch.name, file.name)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """These topics' messages, by time of arrival."""
        return merge((storage.start, partial(storage.messages, topics)) for storage in self._storages)

    def first(self, topic: str) -> Any:
        """The topic's first sound message, if it is among its first few."""
        stored = islice(self.messages([topic]), 20)
        return next(filter(None, (deserialize(channel, data) for _, channel, data in stored)), None)

    def close(self) -> None:
        for storage in self._storages:
            storage.close()
        if self._scratch:
            self._scratch.cleanup()


def _open_storage(file: Path, is_first: bool) -> Storage:
    kind = storage_kind(file) or ""
    salvage = _SALVAGERS[kind]
    with suppress(Exception):  # Damage makes rosbags raise errors of all kinds.
        return SoundStorage(file, kind, salvage, stay_open=is_first)  # Choosing topics looks there often.
    return salvage(file)


def _check_space(folder: Path, size: int, file: Path) -> None:
    if shutil.disk_usage(folder).free < size + _SPARE_DISK_BYTES:
        raise VprError(f"{folder.parent} has no room for a copy of {file.name}; set TMPDIR to a larger disk")


def deserialize(channel: Channel, data: Payload) -> Any:
    """None for a damaged message. Only standard types are read, so the bag's definitions do not matter."""
    ros1 = channel.serialization == "ros1"
    store, kind = standard_types(ros1), TRANSFORMS[0] if channel.type in TRANSFORMS else channel.type
    try:
        if channel.serialization == "cdr" and data[:4] == ZSTD_MAGIC:
            data = decompress(data, "zstd")
        if ros1 and kind == IMAGES[0]:
            with suppress(SerdeError, AssertionError):
                return store.deserialize_ros1(data, kind)
            data = data[:-4]  # The RealSense SDK's Image ends in one more field, the depth's unit.
        if kind in VIDEOS:
            return read_packet(store, ros1, data, kind)
        return store.deserialize_ros1(data, kind) if ros1 else store.deserialize_cdr(data, kind)
    except (SerdeError, AssertionError, *DAMAGE):
        return None


@cache
def standard_types(ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS[0]))
    return store
