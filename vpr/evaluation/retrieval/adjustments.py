"""What a method does to a whole collection before it is searched: adapt its centres, or quantise it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING

import numpy as np

from vpr.encoding.description import Description
from vpr.evaluation.retrieval.store import Descriptors, spool
from vpr.evaluation.workers.describer import Photo
from vpr.sampling import evenly

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

Describe = Callable[["Encoder", Sequence[Photo], str], Descriptors]
NewFile = Callable[[], IO[bytes]]
_SIZE_SAMPLE = 50


def describe_adapted(
    encoder: "Encoder", parts: dict[str, Sequence[Photo]], describe: Describe, new_file: NewFile
) -> list[Descriptors]:
    """Every part, with the centres adapted to the database alone."""
    from vpr.encoding.adaptation import Adaptation, from_sums

    adaptation = Adaptation(encoder)
    database = describe(adaptation.summer, parts["database"], "database")
    adapted = adaptation.adapted(_each(database))
    if not adaptation.sums_suffice:
        return [describe(adapted, photos, label) for label, photos in parts.items()]
    stored = database, describe(adaptation.summer, parts["queries"], "queries")
    return [_rewritten(part, (from_sums(adapted, d) for d in _each(part)), new_file) for part in stored]


def quantised(encoder: "Encoder", database: Descriptors, new_file: NewFile) -> Descriptors:
    """Each vector as its product code gives it back. Queries stay exact, as in an asymmetric search."""
    from vpr.encoding.quantise import Quantiser

    quantiser = Quantiser(encoder.model.arrays["codebook"], encoder.dimension)

    def rounded(description: Description) -> Description:
        present = description.vectors.any(axis=1, keepdims=True)
        return replace(description, vectors=quantiser.decode(quantiser.encode(description.vectors)) * present)

    return _rewritten(database, map(rounded, _each(database)), new_file)


def vector_bytes(encoder: "Encoder | None", database: Descriptors) -> int:
    """What a place's vectors take as the method keeps them: floats, codes or entries of an inverted file."""
    if encoder is None:
        return 4 * database.rows * database.dimension
    images = evenly(len(database), _SIZE_SAMPLE)
    return round(np.mean([encoder.stored_bytes(database.read(image[None])[0]) for image in images]))


def _each(part: Descriptors) -> Iterator[Description]:
    for block in part.blocks():
        yield from (Description(vectors, blank=not vectors.any()) for vectors in part.read(block))


def _rewritten(part: Descriptors, descriptions: Iterable[Description], new_file: NewFile) -> Descriptors:
    return replace(part, mapping=spool(descriptions, new_file()).mapping)
