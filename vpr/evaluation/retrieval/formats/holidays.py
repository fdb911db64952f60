"""INRIA Holidays: a folder of its images, or the list `holidays_images.dat`."""

import re
from collections import defaultdict
from pathlib import Path

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import child, lines
from vpr.evaluation.retrieval.split import Split, SplitRequest, listed_subset
from vpr.evaluation.workers.describer import Photo
from vpr.sources.images import find_images

MAX_AREA = 1024 * 768


def recognises(request: SplitRequest) -> bool:
    if request.path.is_file():
        return request.path.suffix.lower() == ".dat"
    images = _images(request)
    numbered = all(re.fullmatch(r"1[0-4]\d{4}", path.stem) for path in images)
    return numbered and any(path.stem.endswith("00") for path in images)


def read(request: SplitRequest) -> Split:
    images = _images(request)
    scenes, queries = defaultdict(list), []
    for index, path in enumerate(images):
        if not path.stem.isdecimal():
            raise VprError(f"{path} is not named by a number, as Holidays images are; remove it from the set")
        scene, view = divmod(int(path.stem), 100)
        if view:
            scenes[scene].append(index)
        else:
            queries.append((index, scene))
    photos = [Photo(path, max_area=MAX_AREA) for path in images]
    subset = listed_subset("all", [scenes[scene] for _, scene in queries], [[index] for index, _ in queries])
    return Split(
        "holidays",
        "the same scene, the query itself ignored",
        photos,
        [photos[index] for index, _ in queries],
        [subset],
        precision="trapezoid",
    )


def _images(request: SplitRequest) -> list[Path]:
    root = request.images or (request.path.parent if request.path.is_file() else request.path)
    folder = child(root, "jpg", "images") or root
    if request.path.is_file():
        return [folder / name for name in lines(request.path)]
    return find_images(folder, recursive=False)
