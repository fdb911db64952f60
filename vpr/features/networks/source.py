"""What sources with a network share: colour input, batches of one size, and features on a grid."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.config.network import NetworkSettings
from vpr.features.image import rotate, working_size
from vpr.features.local import FeatureSource, LocalFeatures
from vpr.frame import check_image

CUDA_BATCH = 16
_MOSTLY_CLEAR = 0.9 * 255


class NetworkSource(FeatureSource):
    stride = 1  # A working image's sides are multiples of this.

    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        super().__init__(settings, mask)
        self.network = settings.network

    @property
    def identity(self) -> str:
        return f"{self.kind} {self.network.mean} {self.network.std}"

    def input_size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        sides = working_size(shape, self.settings.side, self.settings.fit)
        width, height = (max(1, round(side / self.stride)) * self.stride for side in sides)
        return width, height

    def working_image(self, image: np.ndarray) -> np.ndarray:
        check_image(image)
        return to_bgr(scaled(image, self.input_size(image.shape)))

    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        found = []
        for shape, alike in groupby(images, np.shape):
            batch = np.stack([self.shown(image, roll) for image in alike])
            found += self.features(batch, self._clear(shape, roll))
        return found

    @abstractmethod
    def features(self, batch: np.ndarray, clear: np.ndarray) -> list[LocalFeatures]:
        """From uint8 BGR images. `clear` is 255 where they show the world."""

    def shown(self, image: np.ndarray, roll: float) -> np.ndarray:
        """Every feature sees the whole image, so the robot's body is painted over as well as left out."""
        if self.mask is not None:
            image = np.where(self._clear(image.shape, 0)[..., None] == 255, image, np.uint8(128))
        return rotate(image, roll) if roll else image

    def _clear(self, shape: tuple[int, ...], roll: float) -> np.ndarray:
        mask = np.full(shape[:2], 255, np.uint8) if self.mask is None else self.mask
        clear = cv2.resize(mask, shape[1::-1], interpolation=cv2.INTER_AREA)
        return rotate(clear, roll, cv2.BORDER_CONSTANT) if roll else clear


def scaled(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Without aliasing, to which networks are more sensitive than SIFT is."""
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC
    )


def to_bgr(image: np.ndarray) -> np.ndarray:
    has_colour = image.ndim == 3 and image.shape[2] > 1
    return np.ascontiguousarray(image[..., :3]) if has_colour else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def normalised(batch: np.ndarray, network: NetworkSettings, channels: str = "rgb") -> np.ndarray:
    """From uint8 BGR to float32, images x channels x rows x columns."""
    planes = np.ascontiguousarray(
        batch.transpose(0, 3, 1, 2)[:, :: -1 if channels == "rgb" else 1], np.float32
    )
    planes -= 255 * np.array(network.mean, np.float32)[:, None, None]
    planes /= 255 * np.array(network.std, np.float32)[:, None, None]
    return planes


def grid_features(cells: np.ndarray, clear: np.ndarray, reach: int = 1) -> LocalFeatures:
    """Unit descriptors from rows x columns x dimensions; each is of `reach` x `reach` cells of the image."""
    rows, columns = cells.shape[:2]
    size = (columns + reach - 1, rows + reach - 1)
    shares = cv2.resize(clear, size, interpolation=cv2.INTER_AREA)
    kept = np.lib.stride_tricks.sliding_window_view(shares, (reach, reach)).mean(axis=(2, 3)) >= _MOSTLY_CLEAR
    descriptors = cells[kept].astype(np.float32, copy=False)
    descriptors /= np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-12)
    positions = (np.argwhere(kept)[:, ::-1] + reach / 2) / size
    return LocalFeatures(
        descriptors, positions, grid=np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
    )
