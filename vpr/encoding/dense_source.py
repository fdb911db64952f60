"""Dense RootSIFT as a source of local features, and its shortcut to VLAD sums."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding import entropy, tiles
from vpr.encoding.aggregations.base import Sums
from vpr.encoding.dense import DenseVocabulary, dense_descriptors, fractions
from vpr.features import rootsift
from vpr.features.dense import DenseGrid
from vpr.features.landmarks import Landmarks
from vpr.features.local import FeatureSource, LocalFeatures
from vpr.features.products import INDEX_MASK


class DenseSift(FeatureSource):
    dimension = rootsift.DIMENSIONS

    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        super().__init__(settings, mask)
        self.grid = DenseGrid(settings, mask)

    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        return [self._extract(grey, roll) for grey in images]

    def _extract(self, grey: np.ndarray, roll: float) -> LocalFeatures:
        scales = self.grid.scales(grey, roll)
        descriptors, positions = zip(*(dense_descriptors(*scale) for scale in scales), strict=True)
        counts = [len(found) for found in descriptors]
        largest = scales[-1][0]
        across, down = (fractions(largest.first, largest.step, n) for n in (largest.columns, largest.rows))
        grid = np.full((largest.rows, largest.columns), -1)
        x, y = positions[-1].T - 1e-9
        grid[np.searchsorted(down, y), np.searchsorted(across, x)] = np.arange(sum(counts[:-1]), sum(counts))
        sizes = np.repeat(sorted(self.settings.bin_sizes), counts)
        return LocalFeatures(np.concatenate(descriptors), np.concatenate(positions), sizes, grid=grid)

    def sample(
        self,
        images: Sequence[np.ndarray],
        count: int,
        random: np.random.Generator,
        projection: np.ndarray | None = None,
    ) -> Iterator[LocalFeatures]:
        """With `projection`, reduced and rounded just as the fused path will see them."""
        share = count // max(len(images) * len(self.settings.bin_sizes), 1)
        for grey in images:
            for scale, clear in self.grid.scales(grey):
                every = max(1, clear.size // (8 * share))
                yield LocalFeatures(*dense_descriptors(scale, clear, projection, every)).drawn(share, random)


def can_fuse(settings: EncoderSettings) -> bool:
    """Whether sums of byte descriptors are all that these settings need."""
    reduced = settings.local_dimensions < rootsift.DIMENSIONS
    return (
        settings.features == "dense"
        and settings.aggregation in ("vlad", "asmk", "asmk*", "bow")
        and settings.vocabulary_roots == (0.5,)
        and not settings.unit_residuals
        and settings.landmark_dimensions == 32
        and settings.words <= INDEX_MASK + 1
        and (not reduced or (settings.local_row and settings.local_dimensions % 32 == 0))
    )


class FusedSums:
    """From a working image to sums, without ever holding all its descriptors."""

    def __init__(self, source: DenseSift, arrays: dict[str, np.ndarray]) -> None:
        self._settings, self._grid = source.settings, source.grid
        centres, projection = arrays["centres"], arrays["projection"]
        rows = centres.shape[1] if centres.shape[1] < source.dimension else len(projection) // 32 * 32
        self._vocabulary = DenseVocabulary(centres, projection[:rows])
        if source.settings.tiles:
            # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it gives the
            # tiles' megabytes back after each image, and the page faults cost more than the encoding.
            np.empty(8 << 20, np.uint8)
        self._layout = lru_cache(maxsize=4)(self._find_layout)

    def __call__(
        self, grey: np.ndarray, roll: float, hidden: np.ndarray | None = None
    ) -> tuple[Sums, Landmarks]:
        settings, scales = self._settings, self._grid.scales(grey, roll, hidden)
        dense = self._vocabulary.accumulate(scales, tiles.CUTS if settings.tiles else ())
        entropies = None
        if settings.sde:
            layout = self._layout(tuple((s.first, s.rows, s.columns) for s, _ in scales))
            entropies = entropy.entropies(np.concatenate(dense.words, axis=None), settings.words, layout)
        return Sums(dense.byte_sums, dense.counts, entropies, dense.scale, dense.offset), dense.landmarks

    def _find_layout(self, grids: tuple[tuple[float, int, int], ...]) -> entropy.Layout:
        settings = self._settings
        positions = [
            np.stack(np.meshgrid(*(fractions(first, settings.step, n) for n in shape[::-1])), axis=-1)
            for first, *shape in grids
        ]
        sizes = np.repeat(sorted(settings.bin_sizes), [math.prod(shape) for _, *shape in grids])
        everywhere = np.concatenate(positions, axis=None).reshape(-1, 2)
        return entropy.lay_out(everywhere, sizes, None, settings.tiles, bool(settings.sde_joint))
