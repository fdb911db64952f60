"""The KITTI odometry layout: one sequence's image_0 to image_3, times.txt and calib.txt."""

import math
from pathlib import Path

import numpy as np

from vpr.camera import Camera
from vpr.config.source import SourceSettings
from vpr.errors import VprError
from vpr.geometry import as_pose, invert
from vpr.sources.dataset import DatasetSource
from vpr.sources.images import find_images
from vpr.sources.tables import read_table
from vpr.sources.titles import TIME


class KittiSource(DatasetSource):
    def __init__(self, path: Path, settings: SourceSettings, preferred_side: int | None = None) -> None:
        super().__init__(path, settings, preferred_side)
        number = 0 if (path / "image_0").is_dir() else 2  # The grey pair, else the colour pair.
        left, right = path / f"image_{number}", path / f"image_{number + 1}"
        times = self._read_times(path / "times.txt")
        self.list_files(*self._timed(left, times))
        if not (path / "calib.txt").is_file():
            if right.is_dir() and self.calibration.right:
                self.partners = self._timed(right, times)
            else:
                self.note("calib.txt is missing, so only source.calibration can calibrate the cameras.")
            return
        matrix, pose = self._read_camera(path / "calib.txt", number)
        self.camera = Camera(matrix, body_from_camera=pose)
        if right.is_dir():
            second, second_pose = self._read_camera(path / "calib.txt", number + 1)
            baseline = invert(pose) @ second_pose
            self.camera = Camera(
                matrix, body_from_camera=pose, right=Camera(second), left_from_right=baseline
            )
            self.partners = self._timed(right, times)

    def _read_times(self, path: Path) -> list[float] | None:
        if not path.is_file():
            self.note("times.txt is missing, so the frames are taken to be 0.1 s apart.")
            return None
        table = read_table(path, {"time": TIME})
        return [row.parse_number(",".join(filter(None, row.cells))) * table.scale("time") for row in table]

    def _timed(self, folder: Path, times: list[float] | None) -> tuple[list[Path], list[float]]:
        """A file's number is its line in times.txt, even if other files are gone."""
        files = [file for file in find_images(folder) if file.stem.isdecimal()]
        numbers = [int(file.stem) for file in files]
        if times is None:
            return files, [number / 10 for number in numbers]
        if max(numbers, default=-1) >= len(times) or not math.isfinite(sum(times)):
            raise VprError(f"{self.path / 'times.txt'} needs a time for each image in {folder.name}")
        return files, [times[number] for number in numbers]

    @staticmethod
    def _read_camera(path: Path, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The camera matrix, and the camera's pose in camera 0, whose poses KITTI lists."""
        for row in read_table(path):
            if row.text(0).rstrip(":").upper() == f"P{number}":
                values = np.array([row.parse_number(cell) for cell in row.cells[1:] if cell.strip(":")])
                if len(values) == 12 and np.isfinite(values).all():
                    matrix, shift = np.split(values.reshape(3, 4), [3], axis=1)
                    if np.linalg.det(matrix) > 0:
                        return matrix.copy(), as_pose(-np.linalg.solve(matrix, shift).ravel())
        raise VprError(f"{path} needs a line `P{number}:` with the 12 numbers of a projection matrix")
