"""The TUM RGB-D layout: rgb.txt and depth.txt."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.camera import Camera
from vpr.config.source import SourceSettings
from vpr.geometry import camera_matrix
from vpr.sources.dataset import DatasetSource, read_file_list

# The downloads hold no calibration. These are the published ones of the three Freiburg cameras.
_CAMERAS = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), (0, 0, 0, 0)),
}


class TumSource(DatasetSource):
    depth_counts_per_metre = 5000

    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        self.list_files(*read_file_list(path / "rgb.txt", path))
        if (path / "depth.txt").is_file():
            self.partners = read_file_list(path / "depth.txt", path)
        with (path / "rgb.txt").open(encoding="utf-8-sig") as file:  # Its comments name the recording.
            named = re.search(r"(?i)(?:freiburg|\bfr)_?([123])", f"{file.read(300)} {self.name}")
        # Poses in this layout are those of the optical frame.
        if self.calibration.camera:
            self.camera = replace(self.calibration.camera, body_from_camera=np.eye(4))
        elif named:
            self.calibrated_shape = 480, 640
            intrinsics, distortion = _CAMERAS[named[1]]
            self.camera = Camera(
                camera_matrix(*intrinsics), np.array(distortion, float), "pinhole", np.eye(4)
            )
        else:
            self.note("This is no Freiburg recording; set source.intrinsics to get metric loops.")
