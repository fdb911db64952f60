"""Centre adaptation: residuals from the mean of a collection's own descriptors, found from stored sums."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vpr.encoding.aggregations.vlad import Vlad
from vpr.encoding.description import Description
from vpr.encoding.encoder import Encoder
from vpr.encoding.model import Model
from vpr.encoding.pipeline import array_suffix
from vpr.errors import VprError


class Adaptation:
    """`summer` describes an image by its sums and counts, which do not depend on the adapted centres."""

    def __init__(self, encoder: Encoder) -> None:
        if encoder.pipeline is None or not isinstance(encoder.pipeline.aggregations[0], Vlad):
            raise VprError(
                "only the centres of vlad, asmk and asmk* can be adapted; choose one, or do not adapt"
            )
        self._encoder, self._pipeline = encoder, encoder.pipeline
        linear = encoder.settings.unreduced().model_copy(update={"unit_residuals": False})
        self.summer = Encoder(linear, encoder.model, source=encoder.source, stores_sums=True)
        # The length of each single residual is lost in a sum, so unit residuals need the images again.
        self.sums_suffice = not encoder.settings.unit_residuals

    def adapted(self, stored: Iterable[Description]) -> Encoder:
        """A word that the collection never uses keeps its centre."""
        centres = np.array([aggregation.centres for aggregation in self._pipeline.aggregations], np.float64)
        totals, counts = np.zeros_like(centres), np.zeros_like(centres[..., :1])
        for description in (description for description in stored if not description.blank):
            for number, sums in enumerate(self._pipeline.unpack(description.vector)):
                totals[number] += sums.values.sum(axis=0)
                counts[number, :, 0] += sums.counts.sum(axis=0)
        means = np.divide(totals, counts, out=centres, where=counts > 0).astype(np.float32)
        arrays = {"adapted_centres" + array_suffix(number): mean for number, mean in enumerate(means)}
        old = self._encoder
        return Encoder(old.settings, Model(old.model.arrays | arrays, old.model.info), source=old.source)


def from_sums(encoder: Encoder, stored: Description) -> Description:
    """What `encoder` would make of the image that `Adaptation.summer` described."""
    assert encoder.pipeline
    return replace(stored, vectors=encoder.pipeline.vectors(encoder.pipeline.unpack(stored.vector)))
