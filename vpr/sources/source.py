"""What every source of frames shares: thinning, poses and geotags from files, and counting what is lost."""

import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import GpsFix
from vpr.parallel import ahead, reserve
from vpr.sources.calibration import Calibration
from vpr.sources.exif import exif_time
from vpr.sources.geotags import read_geotags
from vpr.sources.names import ByName
from vpr.sources.poses import read_poses
from vpr.sources.spelling import as_seconds, parse_date
from vpr.sources.timeline import RateLimit

UNREADABLE = "unreadable image"
THINNED = "above the rate"
UNIX_TIME = 1e8  # Smaller times count from the start of a recording.
Made = TypeVar("Made")


@dataclass(frozen=True, slots=True)
class Entry:
    """A frame that is not decoded yet."""

    id: int
    stamp: float | None
    load: Callable[[], Frame]
    path: Path | None = None
    sensor: str = ""


class Source(ABC):
    """Iterating yields Frames whose `id` is their position in the input. `notes` is complete at the end."""

    loads_in_turn = False  # An entry can be loaded only until the next is read.

    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        self.path, self.settings, self.preferred_side = path, settings, preferred_side
        self.name = path.resolve().name
        self.total: int | None = None  # Frames in the input, those that will be skipped included.
        self.stamped = True
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._lock = threading.Lock()  # For what is counted and noted while entries are loaded.
        self.calibration = Calibration(settings, self.note)
        self._pose_of: Callable[[Entry], np.ndarray | None] | None = None
        self._row_stamps: np.ndarray | None = None
        self._pose_path: Path | None = None
        self._geotags = read_geotags(settings.geotags) if settings.geotags else None

    @abstractmethod
    def entries(self) -> Iterator[Entry]: ...

    def conclude(self) -> None:  # noqa: B027
        """Add the notes that must wait until every entry has been loaded."""

    def close(self) -> None:  # noqa: B027
        pass

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def note(self, remark: str, once_per: str | None = None) -> None:
        """Add the remark, unless it is there already, or another that starts with `once_per`."""
        with self._lock:
            if not any(note.startswith(once_per or remark) for note in self.notes):
                self.notes.append(remark)

    def skip(self, cause: str) -> None:
        with self._lock:
            self.skipped[cause] += 1

    def use_poses(self, path: Path) -> None:
        """Take poses from a file: by image name, else by time, else one line for each frame."""
        trajectory, settings = read_poses(path), self.settings
        self._pose_path = path
        named: ByName[np.ndarray] = ByName(path, np.array_equal)
        for name, pose in zip(trajectory.names or (), trajectory.poses, strict=False):
            named.add(name, pose)
        named.share_among(entry.path for entry in self._files() if entry.path)
        if named and any(entry.path and named.find(entry.path) is not None for entry in self._files()):
            self._pose_of = lambda entry: named.find(entry.path or Path())
        elif len(trajectory.poses) == self.total and (trajectory.stamps is None or not self.stamped):
            self._pose_of = lambda entry: trajectory.poses[min(entry.id, len(trajectory.poses) - 1)]
            self._row_stamps = None if self.stamped else trajectory.stamps
        elif trajectory.stamps is not None and (self.stamped or settings.rate):
            first, last = trajectory.stamps[[0, -1]]
            stamps = [entry.stamp for entry in self._files() if entry.stamp is not None]
            stamps = [self._on_clock(stamp, first) for stamp in stamps or self.span()]
            if stamps and (max(stamps) < first - settings.max_gap or min(stamps) > last + settings.max_gap):
                raise VprError(
                    f"{path} covers {first:.1f} to {last:.1f} s, but the images {min(stamps):.1f} to "
                    f"{max(stamps):.1f} s; give this recording's poses, on the same clock"
                )
            self._pose_of = lambda entry: trajectory.at(
                self._on_clock(entry.stamp or 0.0, first), settings.max_gap, settings.pose_tolerance
            )
        else:
            raise VprError(
                f"{path} has {len(trajectory.poses)} poses for {self.total} frames, and they cannot be "
                "paired by time; give one pose for each frame, or a column of image names"
            )

    def span(self) -> tuple[float, ...]:
        """The first and the last stamp, of a source that has no files and knows them in advance."""
        return ()

    def own_start(self) -> float | None:
        """The Unix time of stamp 0, if the recording tells it."""
        return None

    @cached_property
    def _start(self) -> float | None:
        if (given := self.settings.start_time) is None:
            return self.own_start()
        try:
            return parse_date(given) if isinstance(given, str) and ":" in given else as_seconds(float(given))
        except ValueError as error:
            raise VprError(f"setting source.start_time: {error}") from error

    def _on_clock(self, stamp: float, listed: float) -> float:
        """A frame's time on the clock of a file that lists the time `listed`."""
        start = self._start if stamp < UNIX_TIME < listed else None
        return stamp + (start or 0.0) + (self.settings.time_offset or 0.0)

    def geotag(self, path: Path | None, stamp: float | None) -> GpsFix | None:
        """What the file of geotags says about a frame."""
        if not self._geotags:
            return None
        if listed := self._geotags.timed.stamps:
            if path and listed[0] > UNIX_TIME and (stamp is None or (stamp < UNIX_TIME and not self._start)):
                stamp = self._photo_time(path)
            stamp = None if stamp is None else self._on_clock(stamp, listed[0])
        return self._geotags.find(path, stamp, self.settings.max_gap)

    def _photo_time(self, path: Path) -> float | None:
        time, has_zone = exif_time(path) or (None, True)
        if not has_zone and self.settings.time_offset is None:
            raise VprError(
                f"{path} does not say which time zone its clock was in; "
                "set source.time_offset to the seconds that bring it to UTC, such as -7200 from UTC+2"
            )
        return time

    def _files(self) -> Iterator[Entry]:
        """The entries that are image files."""
        return iter(())

    def __iter__(self) -> Iterator[Frame]:
        return (frame for frame, _ in self.prepared(lambda frame: None))

    def prepared(self, work: Callable[[Frame], Made]) -> Generator[tuple[Frame, Made], None, None]:
        """Each frame with what `work` made of it. Decoding and `work` run ahead, on all cores."""

        def make(job: tuple[Entry, Frame | VprError | None]) -> tuple[Frame, Made, bool] | VprError:
            entry, frame = job[0], job[1] or _load(job[0])
            if isinstance(frame, VprError):
                return frame
            pose = self._pose_of(entry) if self._pose_of else frame.pose
            fix = self.geotag(entry.path, entry.stamp)
            frame = replace(frame, id=entry.id, stamp=entry.stamp, pose=pose, gps=fix or frame.gps)
            return frame, work(frame), fix is not None

        self.skipped.clear()
        failure, count, posed, tagged = None, 0, 0, 0
        jobs = ((entry, _load(entry) if self.loads_in_turn else None) for entry in self._timed_entries())
        with closing(ahead(make, jobs)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, VprError):
                    failure = failure or str(outcome)
                    self.skip(UNREADABLE)
                    self.note(f"The first unreadable image: {failure}")
                    continue
                frame, made, has_fix = outcome
                count, posed, tagged = count + 1, posed + (frame.pose is not None), tagged + has_fix
                reserve(frame.image.nbytes)  # For a consumer that itself reads ahead.
                yield frame, made
        self.conclude()
        if not count:
            raise VprError(f"no image in {self.path} can be read" + (f": {failure}" if failure else ""))
        for table, found, what in (
            (self._pose_path, posed, "pose"),
            (self._geotags and self._geotags.path, tagged, "geotag"),
        ):
            if table and found < count:
                self.note(f"{table.name} has no {what} for {count - found} of {count} frames.")

    def _timed_entries(self) -> Iterator[Entry]:
        rate = self.settings.rate
        limits = defaultdict[str, RateLimit](lambda: RateLimit(rate or 0.0))
        for entry in self.entries():
            if self._row_stamps is not None:
                entry = replace(
                    entry, stamp=float(self._row_stamps[min(entry.id, len(self._row_stamps) - 1)])
                )
            if rate and entry.stamp is None:
                entry = replace(entry, stamp=entry.id / rate)
            elif entry.stamp is not None and rate and not limits[entry.sensor].admits(entry.stamp):
                self.skip(THINNED)
                continue
            yield entry


def _load(entry: Entry) -> Frame | VprError:
    try:
        return entry.load()
    except VprError as error:
        return error
