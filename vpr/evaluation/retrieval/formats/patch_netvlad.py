"""Patch-NetVLAD's `.npz` ground truth, with its lists of image names where they are at hand."""

from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import check_metres, lines, reading
from vpr.evaluation.retrieval.formats.tokyo247 import is_tokyo247, with_tokyo247_rules
from vpr.evaluation.retrieval.split import Positions, Split, SplitRequest, geotagged_split


def recognises(request: SplitRequest) -> bool:
    return request.path.suffix.lower() == ".npz"


def read(request: SplitRequest) -> Split:
    with reading(request.path, "Patch-NetVLAD ground truth"), np.load(request.path) as arrays:
        database, queries = (arrays[key].astype(np.float64) for key in ("utmDb", "utmQ"))
        radius = float(arrays["posDistThr"].ravel()[0])
    if database.shape[1:] != (2,) or queries.shape[1:] != (2,):
        raise VprError(
            f"{request.path}: utmDb and utmQ must be N x 2, not {database.shape} and {queries.shape}"
        )
    positions = Positions(database, queries)
    check_metres(request, positions, radius)
    split = geotagged_split(
        "patch-netvlad",
        _paths(request, "index", len(database), request.images),
        _paths(request, "query", len(queries), request.queries or request.images),
        positions,
        request.settings,
        radius,
    )
    return with_tokyo247_rules(split, request) if is_tokyo247(split, request) else split


def _paths(request: SplitRequest, part: str, count: int, root: Path | None) -> list[Path]:
    """`pitts30k_test.npz` goes with `pitts30k_imageNames_index.txt`. Without a list, images are numbered."""
    here, stem = request.path.absolute().parent, request.path.stem
    for folder in (here, here.parent / "dataset_imagenames"):
        for prefix in (stem, stem.rpartition("_")[0]):
            path = folder / f"{prefix}_imageNames_{part}.txt"
            if path.is_file():
                names = lines(path)
                if len(names) != count:
                    raise VprError(
                        f"{path} lists {len(names)} images, but {request.path} has {count} positions"
                    )
                return [(root or request.path.parent) / name for name in names]
    return [Path(part, str(number)) for number in range(count)]
