"""The stages from local features to vectors: embed, aggregate, normalise, add SDE, join, whiten."""

import math
from collections.abc import Sequence

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding import entropy, tiles
from vpr.encoding.aggregations.base import Aggregation, Arrays, Sums
from vpr.encoding.embedding import embed
from vpr.encoding.normalise import power_and_l2, residual_blocks, unit
from vpr.encoding.tables import look_up
from vpr.encoding.whitening import reduce
from vpr.features.local import LocalFeatures


def array_suffix(vocabulary: int) -> str:
    """In a model, the arrays of the second vocabulary are `centres.1` and so on."""
    return f".{vocabulary}" if vocabulary else ""


class Pipeline:
    def __init__(self, settings: EncoderSettings, arrays: Arrays, has_keypoints: bool) -> None:
        self.settings, self._arrays = settings, arrays
        self._joint = has_keypoints if settings.sde_joint is None else settings.sde_joint
        self._members = tiles.MEMBERS if settings.tiles else tiles.WHOLE
        self._power = 1.0 if settings.rotate else settings.signed_power
        kind = look_up("aggregation", settings.aggregation)
        self.aggregations: list[Aggregation] = []
        for suffix in map(array_suffix, range(len(settings.vocabulary_roots))):
            own = {
                name.partition(".")[0]: a
                for name, a in arrays.items()
                if name.partition(".")[2] == suffix[1:]
            }
            self.aggregations.append(kind(settings, own))
        self.entropy_columns = settings.sde * (settings.words + (not self._joint))
        first = self.aggregations[0]
        each = first.finish(np.zeros((1, math.prod(first.shape) + self.entropy_columns), np.float32)).size
        self.dimension = settings.whiten or len(self.aggregations) * each
        self.is_dot_product = kind.is_dot_product and (settings.normalise != "none" or settings.whiten > 0)

    def sums(self, features: LocalFeatures) -> list[Sums]:
        """One for each vocabulary."""
        settings, found = self.settings, []
        regions: Sequence[np.ndarray | slice] = [slice(None)]
        if settings.tiles:
            region = tiles.regions_of(features.positions)
            regions = [np.flatnonzero(region == number) for number in range(tiles.MEMBERS.shape[1])]
        frames = features.positions, features.scales, features.orientations
        layout = entropy.lay_out(*frames, settings.tiles, self._joint) if settings.sde else None
        for root, aggregation in zip(settings.vocabulary_roots, self.aggregations, strict=True):
            descriptors = embed(features, root, aggregation.arrays.get("projection"), settings)
            words = aggregation.assign(descriptors)
            counts = np.array([np.bincount(words[r], minlength=settings.words) for r in regions], np.float32)
            entropies = layout and entropy.entropies(words, settings.words, layout)
            found.append(Sums(aggregation.pool_regions(descriptors, words, regions), counts, entropies))
        return found

    def vectors(self, sums: Sequence[Sums]) -> np.ndarray:
        """A row for each tile. One without features is zero, except the first."""
        parts = [self._normalise(*pair) for pair in zip(self.aggregations, sums, strict=True)]
        vectors = parts[0] if len(parts) == 1 else np.hstack(parts)
        if len(parts) > 1 and self.settings.normalise != "none":
            vectors = unit(vectors)
        if not sums[0].counts.any():
            vectors[:] = vectors.shape[1] ** -0.5  # No direction is right, but callers rely on length 1.
        return reduce(vectors, self._arrays, self.settings)

    def pack(self, sums: Sequence[Sums]) -> np.ndarray:
        """VLAD sums as one row, to be stored where a vector would be."""
        parts = (part for each in sums for part in each.plain()[:3] if part is not None)
        return np.concatenate(list(parts), axis=None)[None]

    def unpack(self, row: np.ndarray) -> list[Sums]:
        (tile_count, regions), (words, width) = self._members.shape, self.aggregations[0].shape
        found = []
        for own in np.split(row, len(self.aggregations)):
            values, counts, entropies = np.split(
                own, [regions * words * width, regions * words * (width + 1)]
            )
            spread = entropies.reshape(tile_count, -1) if self.settings.sde else None
            found.append(Sums(values.reshape(regions, words, width), counts.reshape(regions, words), spread))
        return found

    def _normalise(self, aggregation: Aggregation, sums: Sums) -> np.ndarray:
        settings = self.settings
        sums, origins = aggregation.terms(sums)
        if origins is None:
            origins = np.zeros(aggregation.shape, np.float32)
            counts = np.zeros(sums.values.shape[:2], np.float32)
        else:
            origins, counts = origins * np.float32(sums.scale) + np.float32(sums.offset), sums.counts
        assert sums.values.shape[1:] == origins.shape  # The kernel does not check its bounds.
        vectors = np.empty((len(self._members), origins.size + self.entropy_columns), np.float32)
        intra = settings.normalise == "intra" and len(origins) > 1
        energies = residual_blocks(sums.values, counts, origins, self._members, intra, vectors)
        if settings.normalise == "none":
            return vectors / np.float32(sums.scale)
        if sums.entropies is not None:
            occupied = np.isfinite(sums.entropies[:, : settings.words]).sum(axis=1)
            if not intra:  # As long as they would be if intra-normalised, so that epsilon means the same.
                vectors[:, : origins.size] *= np.sqrt(occupied / np.maximum(energies, 1e-24))[:, None]
            spread = np.exp(np.float32(settings.sde_epsilon) * np.maximum(sums.entropies, 0))
            vectors[:, origins.size :] = spread * (occupied > 0)[:, None]
        power_and_l2(vectors, self._power)
        return aggregation.finish(vectors)

    def score(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        scores = self.aggregations[0].score(queries, places)
        if self.settings.normalise != "none" or self.settings.whiten:
            return scores
        squares = (queries**2).sum(axis=1)[:, None] + (places**2).sum(axis=1) - 2 * scores
        return 1 / (1 + np.sqrt(np.maximum(squares, 0)))
