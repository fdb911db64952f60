"""Data set formats. Each module has `recognises(request)` and `read(request)`."""

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats import (
    at_names,
    dbstruct,
    exif,
    holidays,
    msls,
    oxford,
    patch_netvlad,
    revisited,
    traverses,
)
from vpr.evaluation.retrieval.split import Split, SplitRequest

# Tried in this order.
FORMATS = {
    "dbstruct": dbstruct,
    "patch-netvlad": patch_netvlad,
    "revisited": revisited,
    "msls": msls,
    "at": at_names,
    "exif": exif,
    "traverses": traverses,
    "oxford": oxford,
    "holidays": holidays,
}


def format_of(request: SplitRequest) -> str | None:
    recognised = (name for name, module in FORMATS.items() if module.recognises(request))
    return request.settings.format.lower() if request.settings.format else next(recognised, None)


def read_split(request: SplitRequest) -> Split:
    for path in (request.path, request.queries, request.images):
        if path is not None and not path.exists():
            raise VprError(f"{path} does not exist; check the path")
    name = format_of(request)
    if name is None:
        raise VprError(
            f"{request.path} is no data set that vpr knows; give a folder that holds database/ and queries/,"
            " a folder of images with --queries FOLDER, or a split file (see docs/evaluation.md)"
        )
    if name not in FORMATS:
        raise VprError(f"there is no format {name!r}; choose from {', '.join(FORMATS)}")
    split = FORMATS[name].read(request)
    if request.settings.radius is not None and split.unit != "m":
        remedy = "use --tolerance FRAMES" if split.unit else "leave it out"
        raise VprError(f"the protocol {split.protocol} has no positions, so no radius; {remedy}")
    if not split.database or not split.queries:
        raise VprError(f"{request.path} has no {'queries' if split.database else 'database images'} to score")
    return split
