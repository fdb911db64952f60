"""Local features, and what a source of them must offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.features.image import resize, to_grey, working_size
from vpr.parallel import batches


@dataclass(frozen=True, eq=False, slots=True)
class LocalFeatures:
    descriptors: np.ndarray  # float32, features x dimensions.
    positions: np.ndarray  # Features x 2: x and y, from 0 to 1.
    scales: np.ndarray | None = None  # Above 0, in any unit.
    orientations: np.ndarray | None = None  # From 0, in any unit.
    grid: np.ndarray | None = None  # Rows x columns of feature numbers, -1 for none: these become landmarks.

    def drawn(self, count: int, random: np.random.Generator) -> "LocalFeatures":
        """The descriptors and positions of at most `count`, to train on."""
        chosen = random.permutation(len(self.descriptors))[:count]
        return LocalFeatures(self.descriptors[chosen], self.positions[chosen])


class FeatureSource(ABC):
    """Is shared among threads. `mask` is 255 where the camera sees the world, in any size."""

    dimension: int  # Of a descriptor.
    is_global = False  # It gives one descriptor, for the whole image, so it needs no vocabulary.
    has_keypoints = False  # Scale and orientation are detected, so SDE counts them for each word.
    batch = 1  # Images that training extracts at once.

    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        self.settings, self.mask = settings, mask

    @property
    def preferred_side(self) -> int | None:
        # Images of equal area have a longer side the wider they are.
        return self.settings.side * 3 // 2 if self.settings.fit == "area" else self.settings.side

    @property
    def kind(self) -> dict[str, Any]:
        """What a model must have been trained with, by dotted key below `encoder`, as JSON values."""
        return {}

    @property
    def identity(self) -> str:
        """What else changes a descriptor, besides `kind` and the settings that are not in a nested group."""
        return ""

    def working_image(self, image: np.ndarray) -> np.ndarray:
        grey = to_grey(image)
        return resize(grey, working_size(grey.shape, self.settings.side, self.settings.fit))

    @abstractmethod
    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        """From working images, which `roll` first turns anticlockwise, in degrees."""

    def sample(
        self, images: Sequence[np.ndarray], count: int, random: np.random.Generator
    ) -> Iterator[LocalFeatures]:
        """Descriptors and positions to train on: at most `count` from all these working images."""
        for batch in batches(images, self.batch):
            for found in self.extract(batch):
                yield found.drawn(count // len(images), random)
