"""Where in a map each of some images was taken."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vpr.config import Settings
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.jobs.first_usable import once_usable
from vpr.jobs.job import DEFAULTS, job
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Candidate
from vpr.parallel import ahead
from vpr.report.output import prepare_output, write_config
from vpr.report.query import FILES, Answer, QueryReport, Region
from vpr.sources.calibration import Calibration
from vpr.sources.geotags import photo_position
from vpr.sources.images import find_images, read_image


@job
def query_map(
    path: Path,
    files: Sequence[Path],
    settings: Settings = DEFAULTS,
    top: int = 5,
    out: Path | None = None,
    tell: Callable[[Answer], None] = lambda _: None,
) -> Path:
    """Write the results, and return their folder. With a calibration in the settings, they hold poses."""
    calibration = Calibration(settings.source)
    with (
        LoopDetector(settings, path, read_only=True) as detector,
        closing(ahead(partial(_answer, detector, calibration, top), files)) as answers,
    ):
        if not len(detector.database):
            raise VprError(f"{path} holds no places; fill it with `vpr map build` or `vpr run --map`")
        usable = once_usable(
            answers, lambda one: not one.problem, lambda tried: f"no image could be read: {tried[0].problem}"
        )
        folder = prepare_output(out, "query", FILES)
        write_config(folder, detector.settings)
        with QueryReport(folder, detector.database) as report:
            for answer in usable:
                report.add(answer)
                tell(answer)
    return folder


def image_files(arguments: Sequence[Path]) -> list[Path]:
    files = []
    for argument in arguments:
        if not argument.exists():
            raise VprError(f"{argument} does not exist; check the path")
        found = find_images(argument, recursive=True) if argument.is_dir() else [argument]
        if not found:
            raise VprError(f"{argument} holds no images; give image files, or a folder of them")
        files += found
    return files


def _answer(detector: LoopDetector, calibration: Calibration, top: int, file: Path) -> Answer:
    try:
        image = read_image(file, None if calibration.camera else detector.encoder.preferred_side)
        camera = calibration.camera_for(image, None, None)
    except VprError as error:
        return Answer(file, problem=str(error))
    candidates, pose, doubt = detector.locate(image, top, camera=camera), None, ""
    placed = (replace(one.place, pose=detector.graph.pose_of(one.place)) for one in candidates)
    listed = [replace(one, place=place) for one, place in zip(candidates, placed, strict=True)]
    if camera and candidates:
        pose, mount = candidates[0].map_pose, camera.body_from_camera
        if pose is None:
            doubt = detector.locator.doubt(Frame(image, camera=camera), candidates[0].place)
        elif mount is not None:
            pose = pose @ mount
    # The photo's own position only measures the error; it takes no part in the search.
    regions = _regions(detector, image, candidates)
    return Answer(file, image, listed, photo_position(file), regions, pose=pose, doubt=doubt)


def _regions(detector: LoopDetector, image: np.ndarray, candidates: list[Candidate]) -> list[Region | None]:
    if not candidates or len(detector.database.vectors(candidates[0].place.key)) == 1:
        return [None] * len(candidates)
    vector, stored = detector.encoder.encode(image), detector.database.vectors
    return [detector.encoder.matched_region(vector, stored(one.place.key)) for one in candidates]
