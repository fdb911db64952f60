"""Video files, through the FFmpeg inside OpenCV. A frame's stamp is its time in the video."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.parallel import reserve
from vpr.sources.images import check_size
from vpr.sources.source import Entry, Source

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
