"""The EuRoC layout: mav0/cam0 and cam1, each with data/, data.csv and sensor.yaml."""

from dataclasses import replace
from pathlib import Path

from vpr.config.source import SourceSettings
from vpr.geometry import invert
from vpr.sources.calibration import read_camera
from vpr.sources.dataset import DatasetSource, read_file_list


class EurocSource(DatasetSource):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        root = path / "mav0" if (path / "mav0").is_dir() else path
        left, right = root / "cam0", root / "cam1"
        self.list_files(*read_file_list(left / "data.csv", left / "data", 1e9))
        if not (left / "sensor.yaml").is_file():
            self.note("cam0 has no sensor.yaml, so the camera is uncalibrated.")
            return
        self.camera, self.calibrated_shape = read_camera(left / "sensor.yaml")
        if (right / "sensor.yaml").is_file() and (right / "data.csv").is_file():
            second = read_camera(right / "sensor.yaml")[0]
            if self.camera.body_from_camera is not None and second.body_from_camera is not None:
                baseline = invert(self.camera.body_from_camera) @ second.body_from_camera
                self.camera = replace(self.camera, right=second, left_from_right=baseline)
                self.partners = read_file_list(right / "data.csv", right / "data", 1e9)
