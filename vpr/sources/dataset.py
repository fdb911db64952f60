"""What the data set layouts share. Their ground truth is never read: it is not odometry."""

import math
from collections.abc import Sequence
from pathlib import Path

from vpr.camera import Camera
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.sources.folder import FileSource
from vpr.sources.images import decode_samples, read_image, read_image_bytes
from vpr.sources.messages import scaled_depth
from vpr.sources.tables import check_times, read_table
from vpr.sources.timeline import nearest
from vpr.sources.titles import NAME, TIME


def read_file_list(path: Path, folder: Path, unit: float | None = None) -> tuple[list[Path], list[float]]:
    """The files, which lie in `folder`, and their times."""
    table = read_table(path, {"time": TIME, "name": NAME})
    table.time_unit = table.time_unit or unit
    time, name = table.columns.get("time", 0), table.columns.get("name", 1)
    listed = []
    for row in table:
        if not (row.text(name) and math.isfinite(stamp := row.seconds(time))):
            raise row.error("each line needs a time and a file name")
        listed.append((stamp, folder / row.text(name).replace("\\", "/")))
    if not listed:
        raise VprError(f"{path} lists no images")
    listed = sorted(set(listed))
    check_times(path, [stamp for stamp, _ in listed])
    return [file for _, file in listed], [stamp for stamp, _ in listed]


class DatasetSource(FileSource):
    """A calibrated camera, with a right or depth image where one has the same time."""

    camera: Camera | None = None
    calibrated_shape: tuple[int, int] | None = None
    partners: tuple[Sequence[Path], Sequence[float]] = ((), ())
    depth_counts_per_metre: float | None = None  # None: the partners are right images.

    def read(self, index: int) -> Frame:
        path, (partners, stamps) = self.paths[index], self.partners
        image, camera, depth, right = read_image(path), self.camera, None, None
        if camera and self.calibrated_shape not in (None, image.shape[:2]):
            self.note("Images of another size than the calibration's are used without it.")
            camera = None
        partner = nearest(stamps, self.stamps[index], self.settings.pair_tolerance) if self.stamps else None
        try:
            if partner is not None and self.depth_counts_per_metre:
                name = str(partners[partner])
                samples = decode_samples(read_image_bytes(partners[partner]), name)
                depth = scaled_depth(samples, name, self.calibration.depth_scale, self.depth_counts_per_metre)
            elif partner is not None:
                right = read_image(partners[partner])
            return Frame(image, depth=depth, right=right, camera=camera, name=path.name)
        except VprError as error:
            self.note(f"Some frames lack their depth or right image: {error}", once_per="Some frames")
        return Frame(image, camera=camera, name=path.name)
