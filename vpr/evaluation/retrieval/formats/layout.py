"""Finding and reading the parts of a data set on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.evaluation.retrieval.split import Positions, SplitRequest
from vpr.sources.geotags import look_like_degrees
from vpr.sources.images import find_images


def child(folder: Path, *names: str) -> Path | None:
    """The first of these subfolders that exists, in any letter case."""
    found = {path.name.lower(): path for path in folder.iterdir()} if folder.is_dir() else {}
    return next((found[name] for name in names if name in found and found[name].is_dir()), None)


def folder_pair(request: SplitRequest) -> tuple[Path, Path] | None:
    """The folders of the database and of the queries."""
    for root in (request.path, request.path / "test", request.path / "images/test"):
        database = child(root, "database", "db", "ref", "reference")
        queries = request.queries or child(root, "queries", "query")
        if database and queries:
            return database, queries
    return (request.path, request.queries) if request.queries and request.path.is_dir() else None


def image_pair(request: SplitRequest) -> tuple[list[Path], list[Path]]:
    folders = folder_pair(request)
    if folders is None:
        raise VprError(
            f"{request.path} has no database/ and queries/; name the queries with --queries FOLDER"
        )
    database, queries = map(images_in, folders)
    if folders[1].resolve() != folders[0].resolve() and folders[1].resolve().is_relative_to(
        folders[0].resolve()
    ):
        inner = folders[0] / folders[1].resolve().relative_to(folders[0].resolve())
        database = [path for path in database if not path.is_relative_to(inner)]
    return database, queries


def images_in(folder: Path) -> list[Path]:
    """Those that the list beside the folder names, or else all under it, in natural order."""
    listed = listing(folder)
    images = [folder / line for line in lines(listed)] if listed else find_images(folder, recursive=True)
    if not images:
        raise VprError(f"{listed or folder} holds no images; check the path")
    return images


def listing(folder: Path) -> Path | None:
    path = folder.parent / f"{folder.name}_images_paths.txt"
    return path if path.is_file() else None


def check_metres(request: SplitRequest, positions: Positions, own_radius: float) -> None:
    if look_like_degrees(
        np.vstack([positions.database, positions.queries]), request.settings.radius or own_radius
    ):
        raise VprError(f"the positions in {request.path} look like degrees; give UTM metres, to two decimals")


def lines(path: Path) -> list[str]:
    with reading(path, "UTF-8 text"):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """The parsers of scipy, numpy and pickle answer a damaged file with almost any exception."""
    try:
        yield
    except VprError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:120]
        raise VprError(
            f"{path} cannot be read as {kind} ({cause or 'it ends early'}); check the file"
        ) from error
