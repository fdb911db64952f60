"""Video files, through the FFmpeg inside OpenCV. A frame's stamp is its time in the video."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.parallel import reserve
from vpr.sources.geotags import read_geotags
from vpr.sources.images import check_size
from vpr.sources.source import UNIX_TIME, Entry, Source
from vpr.sources.spelling import as_date, parse_date

# A list, because FFmpeg would also follow a playlist or draw a text file.
_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".ogv", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".hevc", ".mjpg", ".mjpeg", ".y4m", ".lrv"),
}
_RETRIES = 100  # Failed reads in a row that mark the end, rather than a damaged stretch.


class VideoSource(Source):
    loads_in_turn = True

    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        if path.suffix.lower() not in _SUFFIXES:
            raise VprError(
                f"{path} is not a bag or a video; give one of those, an image folder or a data set"
            )
        video = self._open()
        count, self._rate = video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)
        self.total = int(count) if 0 < count < 1e9 else None
        video.release()
        if self._geotags is None:
            self._use_subtitles()
        elif (listed := self._geotags.timed.stamps) and listed[0] > UNIX_TIME:
            self._check_overlap(self._geotags.path, listed[0], listed[-1])

    def _use_subtitles(self) -> None:
        """A drone writes its positions into a file of the video's name."""
        beside = (self.path.with_suffix(suffix) for suffix in (".SRT", ".srt"))
        if subtitles := next(filter(Path.is_file, beside), None):
            try:
                self._geotags = read_geotags(subtitles)
                self.note(f"The positions are from {subtitles.name}.")
            except VprError as error:
                self.note(f"The subtitles are not used: {error}")

    def _check_overlap(self, track: Path, first: float, last: float) -> None:
        remedy = "set source.start_time to when it starts, as in 2024-03-31T14:05:09+02:00"
        if self._start is None and self.settings.time_offset is None:
            raise VprError(f"{self.path} does not say when it was taken; {remedy}")
        start, end = (self._on_clock(stamp, first) for stamp in self.span() or (0.0, 86_400.0))
        if end < first or start > last:
            raise VprError(
                f"{track} runs from {as_date(first)} to {as_date(last)}, "
                f"but the video starts at {as_date(start)}; {remedy}"
            )
        self.note(
            f"The video is matched to {track.name} from {as_date(start)}; source.start_time changes that."
        )

    def span(self) -> tuple[float, ...]:
        return (0.0, self.total / self._rate) if self.total and self._rate > 0 else ()

    def own_start(self) -> float | None:
        import av

        try:
            with av.open(str(self.path.absolute())) as container:
                # FFmpeg joins the values of a repeated tag.
                tags = {key.lower(): value.split(";")[0] for key, value in container.metadata.items()}
                if stated := tags.get("com.apple.quicktime.creationdate"):  # It survives an export.
                    return parse_date(stated)
                time = parse_date(tags.get("creation_time", ""))
                if any(key.startswith("com.android.") for key in tags):  # Android stamps the end.
                    time -= (container.duration or 0) / av.time_base
        except (av.FFmpegError, ValueError):
            return None
        return time if time > UNIX_TIME else None

    def _open(self) -> cv2.VideoCapture:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Damage is reported once, in the notes.
        name = str(self.path.absolute())
        if name.encode(errors="replace").decode() != name:  # OpenCV would crash.
            raise VprError(f"the path {name!a} is not valid UTF-8; rename the video or its folder")
        video = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise VprError(f"{self.path} is damaged or in an unknown codec; convert it to H.264 with ffmpeg")
        width, height = (int(video.get(key)) for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        check_size(width, height, str(self.path))
        return video

    def entries(self) -> Iterator[Entry]:
        video = self._open()

        def load() -> Frame:
            reserve(3 * int(video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
            found, image = video.retrieve()
            if not found:
                raise VprError(f"a frame of {self.path} cannot be decoded")
            return self.calibration.apply(Frame(image))

        count, period = 0, 1 / self._rate if self._rate > 0 else 1 / 30
        stamp = -period
        try:
            while any(video.grab() for _ in range(_RETRIES)):
                shown = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                stamp = shown if shown > stamp else stamp + period  # Bare streams have no times.
                yield Entry(count, stamp, load)
                count += 1
        finally:
            video.release()
        if self.total and count < self.total:
            self.note(f"Only {count} of the {self.total} frames that {self.name} announces could be decoded.")
