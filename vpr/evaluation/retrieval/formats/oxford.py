"""The original Oxford and Paris Buildings: images, and four text files for each query."""

import math
from pathlib import Path

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import images_in, lines
from vpr.evaluation.retrieval.split import Split, SplitRequest, listed_subset
from vpr.evaluation.workers.describer import Photo


def recognises(request: SplitRequest) -> bool:
    return bool(_query_files(request))


def read(request: SplitRequest) -> Split:
    files = _query_files(request)
    corrupt_list = request.path / "corrupt.txt"  # Paris has 20.
    corrupt = {Path(line).stem for line in lines(corrupt_list)} if corrupt_list.is_file() else set()
    images = sorted((p for p in images_in(request.images or request.path) if p.stem not in corrupt), key=str)
    numbers = {path.stem: number for number, path in enumerate(images)}

    def number(name: str, file: Path) -> int:
        name = name.removeprefix("oxc1_")
        if name not in numbers:
            raise VprError(f"{file} names the image {name}, which is missing; give its folder with --images")
        return numbers[name]

    def listed(query_file: Path, *kinds: str) -> list[int]:
        paths = [query_file.with_name(query_file.name.removesuffix("query.txt") + f"{k}.txt") for k in kinds]
        return [number(name, path) for path in paths for name in lines(path) if name not in corrupt]

    queries = [Photo(images[number(name, file)], box) for file in files for name, box in [_query(file)]]
    subset = listed_subset(
        "all", [listed(f, "good", "ok") for f in files], [listed(f, "junk") for f in files]
    )
    return Split(
        "paris" if images[0].stem.startswith("paris_") else "oxford",
        "good and ok images, junk ignored, queries cropped",
        [Photo(path) for path in images],
        queries,
        [subset],
        precision="trapezoid",
    )


def _query_files(request: SplitRequest) -> list[Path]:
    return sorted([*request.path.glob("*_query.txt"), *request.path.glob("*/*_query.txt")], key=str)


def _query(file: Path) -> tuple[str, tuple[float, ...]]:
    try:
        name, *edges = " ".join(lines(file)).split()
        box = tuple(map(float, edges))
        if len(box) == 4 and all(map(math.isfinite, box)):
            return name, box
    except ValueError:
        pass
    raise VprError(f"{file} must hold an image's name and its box, x1 y1 x2 y2")
