"""Encoding a data set or a recording into descriptor files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vpr.config import Settings
from vpr.encoding.encoder import Encoder
from vpr.evaluation.retrieval.descriptor_files import relative_names, write_descriptors, write_names
from vpr.evaluation.retrieval.evaluate import require_images
from vpr.evaluation.retrieval.formats import format_of, read_split
from vpr.evaluation.retrieval.formats.layout import image_pair
from vpr.evaluation.retrieval.split import SplitRequest
from vpr.evaluation.workers.describer import Describer, Photo
from vpr.evaluation.workers.pool import Pool
from vpr.jobs.job import DEFAULTS, job
from vpr.progress import Progress, silently
from vpr.report.output import check_output, staged_output, write_config, write_json
from vpr.sources.folder import FileSource
from vpr.sources.opening import open_source
from vpr.sources.source import Source

Parts = dict[str, Sequence[Photo] | Source]


class Encoded(NamedTuple):
    folder: Path
    summary: dict[str, Any]


@job
def encode_images(
    source: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    queries: Path | None = None,
    images: Path | None = None,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> Encoded:
    """`vpr encode`."""
    encoder = Encoder(settings.encoder)
    parts = _find_parts(
        SplitRequest(source, settings.evaluation, queries, images), settings, encoder.preferred_side
    )
    files = [name + suffix for name in parts for suffix in (".npy", ".names.txt")]
    files += ["config.yaml", "summary.json"]
    check_output(out, files, protect)
    with Pool(settings.evaluation) as pool, staged_output(out, "encode", files) as (folder, draft):
        describer, notes = Describer(encoder, pool), []
        for name, part in parts.items():
            size, *remarks = _export(draft / f"{name}.npy", part, describer, progress)
            notes += [f"{folder / name}.npy: {size}", *remarks]
    if not encoder.is_dot_product:
        notes.append(
            "These vectors are compared by the encoder's own score; `vpr eval --descriptors` uses the cosine."
        )
    write_config(folder, settings)
    summary = {
        "source": source,
        "fingerprint": encoder.fingerprint,
        "cached": describer.cached,
        "notes": notes,
    }
    write_json(folder / "summary.json", summary)
    return Encoded(folder, summary)


def _find_parts(request: SplitRequest, settings: Settings, preferred_side: int | None) -> Parts:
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


def _export(
    path: Path, part: Sequence[Photo] | Source, describer: Describer, progress: Progress
) -> list[str]:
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
