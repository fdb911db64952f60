"""NetVLAD's `dbStruct` files: Pittsburgh, Tokyo 24/7 and Tokyo Time Machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import check_metres, reading
from vpr.evaluation.retrieval.formats.tokyo247 import is_tokyo247, with_tokyo247_rules
from vpr.evaluation.retrieval.split import DEFAULT_RADIUS, Positions, Split, SplitRequest, geotagged_split

_DATABASE_FOLDERS = ("images", "database_gsv_vga", "database", ".")
_QUERY_FOLDERS = ("queries_real", "queries", "query", "247query_subset_v2", "query/247query_subset_v2")


def recognises(request: SplitRequest) -> bool:
    return request.path.suffix.lower() == ".mat"


def read(request: SplitRequest) -> Split:
    from scipy.io import loadmat

    with reading(request.path, "a dbStruct file"), request.path.open("rb") as file:
        record = loadmat(file, variable_names=["dbStruct"])["dbStruct"].ravel()[0]
        fields = {name: record[name] for name in record.dtype.names}
        names, query_names = _names(fields["dbImageFns"]), _names(fields["qImageFns"])
        positions = Positions(_positions(fields["utmDb"], names), _positions(fields["utmQ"], query_names))
        radius = float(np.ravel(fields.get("posDistThr", DEFAULT_RADIUS))[0])
        times = None
        if "dbTimeStamp" in fields:
            times = fields["dbTimeStamp"].reshape(len(names)), fields["qTimeStamp"].reshape(len(query_names))

    check_metres(request, positions, radius)
    # The split files come in a folder `datasets`, beside the images' folders.
    roots = (
        [request.images] if request.images else [request.path.parent, request.path.absolute().parent.parent]
    )
    database = _locate(names, [root / name for root in roots for name in _DATABASE_FOLDERS])
    query_folders = [
        root / name for root in roots for name in (_DATABASE_FOLDERS if times else _QUERY_FOLDERS)
    ]
    queries = _locate(query_names, [request.queries] if request.queries else query_folders)

    protocol = "pittsburgh" if names and "_pitch" in names[0] else "dbstruct"
    split = geotagged_split(protocol, database, queries, positions, request.settings, radius)
    if times:
        return replace(
            split,
            protocol="tokyo-tm",
            rule=f"{split.rule}, not from the query's date",
            overfetch=10,
            keep=lambda query, matches: times[0][matches] != times[1][query],
        )
    return with_tokyo247_rules(split, request) if is_tokyo247(split, request) else split


def _names(cells: np.ndarray) -> list[str]:
    return [str(np.ravel(cell)[0]).strip() for cell in cells.ravel()]


def _positions(utm: np.ndarray, names: Sequence[str]) -> np.ndarray:
    if utm.shape != (2, len(names)):
        raise VprError(
            f"the split lists {len(names)} images but positions of shape {utm.shape}; they must be 2 x N"
        )
    return utm.T.astype(np.float64)


def _locate(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """Under the folder that holds the first or last of them. Tokyo 24/7 lists its PNG files as .jpg."""
    for folder in folders:
        for sample in (folder / name for name in (*names[:1], *names[-1:])):
            if sample.is_file():
                return [folder / name for name in names]
            if sample.with_suffix(".png").is_file():
                return [(folder / name).with_suffix(".png") for name in names]
    return [Path(name) for name in names]  # Enough for --descriptors.
