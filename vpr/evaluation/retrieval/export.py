"""Encoding a data set or a recording into descriptor files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vpr.config import Settings
from vpr.evaluation.retrieval.descriptor_files import relative_names, write_descriptors, write_names
from vpr.evaluation.retrieval.evaluate import Progress, require_images
from vpr.evaluation.retrieval.formats import format_of, read_split
from vpr.evaluation.retrieval.formats.layout import image_pair
from vpr.evaluation.retrieval.split import Request
from vpr.evaluation.workers.describer import Describer, Photo
from vpr.sources.folder import FileSource
from vpr.sources.opening import open_source
from vpr.sources.source import Source

Parts = dict[str, Sequence[Photo] | Source]


def find_parts(request: Request, settings: Settings, preferred_side: int | None) -> Parts:
    """A data set has "database" and "queries"; anything else has "descriptors"."""
    kind = format_of(request) if request.path.exists() else None
    if kind in ("traverses", "exif"):  # Encoding needs no ground truth.
        database, queries = image_pair(request)
        return {"database": list(map(Photo, database)), "queries": list(map(Photo, queries))}
    if kind is not None:
        split = read_split(request)
        require_images(split)
        return {"database": split.database, "queries": split.queries}
    source = open_source(request.path, settings.source, preferred_side=preferred_side)
    if isinstance(source, FileSource) and not settings.source.rate:
        return {"descriptors": list(map(Photo, source.paths))}
    return {"descriptors": source}


def export(path: Path, part: Sequence[Photo] | Source, describer: Describer, progress: Progress) -> list[str]:
    """Write the vectors and their file names or frame numbers. Return their size, then any remarks."""
    names: list[str] = []
    remarks: list[str] = []

    def images(source: Source) -> Iterator[np.ndarray]:
        with source:
            for frame in source:
                names.append(str(frame.id))
                yield frame.image
        remarks.extend(
            [*(f"Skipped, {why}: {count:,}" for why, count in source.skipped.items()), *source.notes]
        )

    if isinstance(part, Source):
        written = write_descriptors(path, progress(describer.describe(images(part)), path.stem, part.total))
    else:
        names = relative_names([photo.path for photo in part])
        written = write_descriptors(path, progress(describer.describe(part), path.stem, len(part)))
    write_names(path, names)
    if reasons := list(written.unreadable.values()):
        remarks.append(f"Unreadable, written as zeros: {len(reasons):,} (the first: {reasons[0]})")
    if written.blank:
        remarks.append(f"Blank, written as zeros: {len(written.blank):,}")
    return [f"{len(written):,} images, {written.dimension:,} dimensions", *remarks]
