"""`vpr query`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vpr.cli.options import Assignments, Config, MapFile, Out, Preset, resolve_settings
from vpr.cli.terminal import printable
from vpr.errors import VprError

if TYPE_CHECKING:
    import numpy as np

    from vpr.loops.detector import LoopDetector
    from vpr.loops.result import Candidate
    from vpr.report.query import Answer, Region


def query(
    path: MapFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images, or folders of them.")],
    top: Annotated[int, typer.Option("--top", min=1, max=100, help="Places to list for each image.")] = 5,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Say where in a map each image was taken."""
    from contextlib import closing
    from functools import partial
    from itertools import chain

    from vpr.loops.detector import LoopDetector
    from vpr.parallel import ahead
    from vpr.report.output import check_output, prepare_output, write_config
    from vpr.report.query import FILES, QueryReport

    settings, files = resolve_settings(preset, config, assignments), _image_files(images)
    check_output(out, FILES, [path, *(config or ())])
    with (
        LoopDetector(settings, path, read_only=True) as detector,
        closing(ahead(partial(_answer, detector, top), files)) as answers,
    ):
        if not len(detector.database):
            raise VprError(f"{path} holds no places; fill it with `vpr map build` or `vpr run --map`")
        lead = _until_readable(answers)  # So that unreadable images cost no earlier results.
        folder = prepare_output(out, "query", FILES)
        write_config(folder, detector.settings)
        with QueryReport(folder, detector.database) as report:
            for answer in chain(lead, answers):
                report.add(answer)
                print(*map(printable, answer.lines()), sep="\n", flush=True)
    print(printable(f"Report: {folder / 'report.html'}"))


def _until_readable(answers: Iterator["Answer"]) -> list["Answer"]:
    lead = []
    for answer in answers:
        lead.append(answer)
        if not answer.problem:
            return lead
    raise VprError(printable(f"no image could be read: {lead[0].problem}"))


def _answer(detector: "LoopDetector", top: int, file: Path) -> "Answer":
    from vpr.report.query import Answer
    from vpr.sources.geotags import photo_position
    from vpr.sources.images import read_image

    try:
        image = read_image(file, detector.encoder.preferred_side)
    except VprError as error:
        return Answer(file, problem=str(error))
    candidates = detector.locate(image, top)
    # The photo's own position only measures the error; it takes no part in the search.
    return Answer(file, image, candidates, photo_position(file), _regions(detector, image, candidates))


def _regions(
    detector: "LoopDetector", image: "np.ndarray", candidates: list["Candidate"]
) -> list["Region | None"]:
    stored = [detector.database.vectors(candidate.place.key) for candidate in candidates]
    if not stored or len(stored[0]) == 1:
        return [None] * len(stored)
    vector = detector.encoder.encode(image)
    return [detector.encoder.matched_region(vector, tiles) for tiles in stored]


def _image_files(arguments: list[Path]) -> list[Path]:
    from vpr.sources.images import find_images

    files = []
    for argument in arguments:
        if not argument.exists():
            raise VprError(f"{argument} does not exist; check the path")
        found = find_images(argument, recursive=True) if argument.is_dir() else [argument]
        if not found:
            raise VprError(f"{argument} holds no images; give image files, or a folder of them")
        files += found
    return files
