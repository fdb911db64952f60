"""The EuRoC layout: mav0/cam0 and cam1, each with data/, data.csv and sensor.yaml."""

from dataclasses import replace
from pathlib import Path

from vpr.config.source import SourceSettings
from vpr.geometry import invert
from vpr.sources.calibration_files import read_calibration
from vpr.sources.dataset import DatasetSource, read_file_list


class EurocSource(DatasetSource):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        root = path / "mav0" if (path / "mav0").is_dir() else path
        left, right = root / "cam0", root / "cam1"
        self.list_files(*read_file_list(left / "data.csv", left / "data", 1e9))
        first, second = (
            read_calibration(file).cameras[0] if (file := side / "sensor.yaml").is_file() else None
            for side in (left, right)
        )
        if first:
            self.camera = replace(first.info.camera, body_from_camera=first.mount)
            self.calibrated_shape = int(first.info.size[1]), int(first.info.size[0])
            if second and first.mount is not None and second.mount is not None:
                baseline = invert(first.mount) @ second.mount
                self.camera = replace(self.camera, right=second.info.camera, left_from_right=baseline)
        elif not self.calibration.camera:
            self.note("cam0 has no sensor.yaml, so the camera is uncalibrated; set source.calibration.")
        if (right / "data.csv").is_file() and (self.calibration.right or (self.camera and self.camera.right)):
            self.partners = read_file_list(right / "data.csv", right / "data", 1e9)
        elif right.is_dir():
            self.note("cam1 is not used: it needs a data.csv, and both cameras a sensor.yaml with T_BS.")
