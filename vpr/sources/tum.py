"""The TUM RGB-D layout: rgb.txt and depth.txt."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.camera import Camera, OtherScale
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import camera_matrix
from vpr.sources.dataset import DatasetSource, read_file_list
from vpr.sources.images import decode_samples, read_image_bytes

# The downloads hold no calibration. These are the published ones of the three Freiburg cameras.
_CAMERAS = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), (0, 0, 0, 0)),
}
_TUM_SCALE = 5000
_MILLIMETRES = OtherScale(
    5, "the depth scale may be TUM's 5000 a metre, or 1000 for millimetres (set source.depth_scale)"
)


class TumSource(DatasetSource):
    depth_counts_per_metre: float = _TUM_SCALE

    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        self.list_files(*read_file_list(path / "rgb.txt", path))
        if (path / "depth.txt").is_file():
            self.partners = read_file_list(path / "depth.txt", path)
        with (path / "rgb.txt").open(encoding="utf-8-sig") as file:  # Its comments name the recording.
            named = re.search(r"(?i)(?:freiburg|\bfr)_?([123])", f"{file.read(300)} {self.name}")
        if named and not self.calibration.camera:
            self.calibrated_shape = 480, 640
            intrinsics, distortion = _CAMERAS[named[1]]
            self.camera = Camera(camera_matrix(*intrinsics), np.array(distortion, float))
        elif not self.calibration.camera:
            self.note("This is no Freiburg recording; set source.intrinsics to get metric loops.")
        # ORB-SLAM's examples say 5000, and are copied unchanged; any other figure was chosen.
        in_file = self.calibration.file.depth_scale if self.calibration.file else None
        if in_file and in_file > 1 and in_file != self.depth_counts_per_metre:
            self.depth_counts_per_metre = in_file
        is_stated = named or settings.depth_scale or self.depth_counts_per_metre != _TUM_SCALE
        self._doubt = _MILLIMETRES if not is_stated and self._may_be_millimetres() else None

    def load(self, index: int) -> Frame:
        frame = super().load(index)
        if frame.camera is None:
            return frame
        # Poses in this layout are those of the optical frame.
        mount = np.eye(4) if frame.camera.body_from_camera is None else frame.camera.body_from_camera
        return replace(frame, camera=replace(frame.camera, body_from_camera=mount, other_scale=self._doubt))

    def _may_be_millimetres(self) -> bool:
        """Not if nothing would be nearer than 5 m, nor if the values are millimetres times five."""
        files, samples = self.partners[0], []
        for file in files[:: len(files) // 8 + 1]:
            with suppress(VprError):
                values = decode_samples(read_image_bytes(file), str(file))[::4, ::4]
                samples.append(values[(values > 0) & (values.dtype.kind != "f")])
        counts = np.concatenate([np.zeros(0), *samples])
        return bool(len(counts) and (counts % 5).any() and np.percentile(counts, 5) < 5000)
