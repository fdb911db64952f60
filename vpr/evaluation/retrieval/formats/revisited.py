"""Revisited Oxford and Paris: `gnd_roxford5k.pkl` or `gnd_rparis6k.pkl`, beside the folder `jpg`."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import reading
from vpr.evaluation.retrieval.split import Split, SplitRequest, listed_subset
from vpr.evaluation.workers.describer import Photo

MAX_FILE_BYTES = 64 << 20
# The positives, then what is ignored. Medium is the usual headline.
_SETUPS = {
    "medium": (("easy", "hard"), ("junk",)),
    "easy": (("easy",), ("hard", "junk")),
    "hard": (("hard",), ("easy", "junk")),
}


def recognises(request: SplitRequest) -> bool:
    return request.path.suffix.lower() == ".pkl" or any(request.path.glob("gnd_*.pkl"))


def read(request: SplitRequest) -> Split:
    found = [request.path] if request.path.is_file() else sorted(request.path.glob("gnd_*.pkl"))
    if len(found) != 1:
        raise VprError(f"{request.path} holds {len(found)} gnd_*.pkl files; name the one to use")
    path = found[0]
    if path.stat().st_size > MAX_FILE_BYTES:
        raise VprError(f"{path} is over 64 MiB, too large to be ground truth; check the path")
    root = request.images or path.parent
    folder = root / "jpg" if (root / "jpg").is_dir() else root
    with reading(path, "revisited Oxford or Paris ground truth"), path.open("rb") as file:
        content = _DataUnpickler(file, encoding="latin1").load()
        database = [Photo(folder / (name + ".jpg")) for name in content["imlist"]]
        truths = content["gnd"]
        queries = [
            Photo((request.queries or folder) / (name + ".jpg"), _box(truth["bbx"]))
            for name, truth in zip(content["qimlist"], truths, strict=True)
        ]
        subsets = [
            listed_subset(name, *([_numbers(t, kinds, len(database)) for t in truths] for kinds in setup))
            for name, setup in _SETUPS.items()
        ]
    rule = "the images labelled for each setup, junk ignored, queries cropped"
    return Split(_protocol(path), rule, database, queries, subsets, precision="trapezoid")


def _protocol(path: Path) -> str:
    return next(
        (f"revisited-{city}" for city in ("oxford", "paris") if city in path.name.lower()), "revisited"
    )


def _box(edges: Any) -> tuple[float, ...]:
    if len(edges) != 4 or not np.isfinite(box := tuple(map(float, edges))).all():
        raise ValueError("bbx must be four numbers")
    return box


def _numbers(truth: Any, kinds: tuple[str, ...], images: int) -> list[int]:
    numbers = [int(number) for kind in kinds for number in truth[kind]]
    if not all(0 <= number < images for number in numbers):
        raise ValueError("an image number is outside imlist")
    return numbers


class _Numbers(list):
    """Takes the place of a numpy array, so that no state from the file reaches numpy's own unpickling."""

    def __setstate__(self, state: tuple) -> None:
        self.extend(_decode(state[-3], state[-1]))


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        if code not in {f"{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}:
            raise pickle.UnpicklingError("only arrays of numbers are accepted")
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


def _decode(kind: _Type, data: bytes | str) -> list:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind.code).tolist()


class _DataUnpickler(pickle.Unpickler):
    """Builds containers, text and numbers. It imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "numpy.dtype": _Type,
            "numpy.ndarray": None,
            "numpy._reconstruct": lambda *_: _Numbers(),
            "numpy._frombuffer": lambda data, kind, *_: _decode(kind, data),
            "numpy.scalar": lambda kind, data: _decode(kind, data)[0],
            "_codecs.encode": lambda text, _: text,
            "__builtin__.bytes": lambda: b"",
        }
        key = f"{module.partition('.')[0]}.{name}"
        if key not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain data is accepted")
        return stand_ins[key]
