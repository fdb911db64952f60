"""Descriptors as a `.npy` file, with the images' names beside it in `.names.txt`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.evaluation.retrieval.formats.layout import lines, reading
from vpr.evaluation.retrieval.store import Descriptors, spool

_HEADER_BYTES = 128  # What numpy writes for any shape of two or three numbers.


def names_path(path: Path) -> Path:
    return path.with_suffix(".names.txt")


def write_header(file: IO[bytes], shape: tuple[int, ...]) -> None:
    """Of a float32 array. It is as long whatever the shape, so it can be written again."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})


def write_descriptors(path: Path, outcomes: Iterable[Description | VprError]) -> Descriptors:
    """The header comes last, so that numpy refuses the file of an interrupted command."""
    with path.open("w+b") as file:
        file.seek(_HEADER_BYTES)
        written = spool(outcomes, file)
        shape = (len(written), written.dimension) if written.rows == 1 else written.mapping().shape
        write_header(file, shape)
    return replace(written, mapping=partial(_map, path))


def write_names(path: Path, names: Iterable[str]) -> None:
    names_path(path).write_text("".join(f"{name}\n" for name in names), "utf-8", "backslashreplace")


def relative_names(paths: Sequence[Path]) -> list[str]:
    """From the folder that holds them all, so that the set may be moved."""
    root = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(root).as_posix() for path in paths]


def read_descriptors(path: Path, images: Sequence[Path], part: str) -> Descriptors:
    """One row for each of `images`: by name if the file has names, and else in their order."""
    if not path.is_file():
        raise VprError(f"{path} does not exist; check the path")
    with reading(path, "a .npy array of descriptors"):
        array = np.lib.format.open_memmap(path, "r")
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not array.size:
        raise VprError(f"{path} holds {array.dtype} of shape {array.shape}; give numbers, one row an image")
    order = None
    if names_path(path).is_file() and images[0].suffix:  # A split without names only numbers its images.
        order = _rows_by_name(names_path(path), len(array), images, part)
    elif len(array) != len(images):
        raise VprError(
            f"{path} has {len(array)} rows, but the split has {len(images)} {part} images;"
            " give the database's file first, one row an image"
        )
    descriptors = Descriptors(partial(_map, path), order)
    for block in descriptors.blocks():
        with np.errstate(over="ignore", invalid="ignore"):
            vectors = descriptors.read(block)
            lengths = np.einsum("ijk,ijk->i", vectors, vectors)
        if not np.isfinite(lengths).all():
            image = images[block.start + int(np.argmin(np.isfinite(lengths)))]
            raise VprError(f"{path}: the row of {image} is NaN or too large; use zeros for a missing image")
        descriptors.blank.extend((block.start + np.flatnonzero(lengths == 0)).tolist())
    return descriptors


def _map(path: Path) -> np.ndarray:
    array = np.lib.format.open_memmap(path, "r")
    return array[:, None] if array.ndim == 2 else array


def _rows_by_name(path: Path, count: int, images: Sequence[Path], part: str) -> np.ndarray:
    names = [Path(name) for name in lines(path)]
    if len(names) != count:
        raise VprError(f"{path} lists {len(names)} names for {count} rows; encode again, or remove the list")
    # Also without the suffix, which Tokyo 24/7's split gives wrongly.
    spellings = [[name.parts for name in names], [name.with_suffix("").parts for name in names]]
    wanted = [[image.parts for image in images], [image.with_suffix("").parts for image in images]]
    for given, paths in zip(spellings, wanted, strict=True):
        if len(given) == len(paths) and all(_agree(a, b) for a, b in zip(given, paths, strict=True)):
            return np.arange(count)  # Two queries may be crops of one image.
        rows = {name: row for row, name in enumerate(given)}
        found = [next((rows[p[i:]] for i in range(len(p)) if p[i:] in rows), -1) for p in paths]
        if -1 not in found:
            return np.array(found)
    raise VprError(
        f"{path} does not list the {part} image {images[found.index(-1)]}; give the database's file first"
    )


def _agree(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    shared = min(len(first), len(second))
    return first[-shared:] == second[-shared:]
