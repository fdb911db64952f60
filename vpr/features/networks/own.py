"""A user's own network, as an ONNX file or a Python plugin, which gives a vector or a feature map."""

import threading
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.config.network import NetworkSettings
from vpr.errors import VprError
from vpr.features.local import LocalFeatures
from vpr.features.networks.onnx import OnnxNetwork
from vpr.features.networks.source import NetworkSource, grid_features

ENTRY_POINTS = "vpr.encoders"
_LEADING_TOKENS = (0, 1, 2, 4, 5, 8, 9)  # A class token, a distillation token, or four or eight registers.


class Plugin:
    """An entry point that takes the network settings and returns a function of one uint8 BGR image."""

    size, batch, identity = None, 1, ""

    def __init__(self, network: NetworkSettings) -> None:
        installed = {point.name: point for point in entry_points(group=ENTRY_POINTS)}
        if (point := installed.get(network.name or "")) is None:
            raise VprError(
                f"no installed package has {network.name!r} in its entry points {ENTRY_POINTS}; "
                f"install it, or set encoder.network.name to one of [{', '.join(sorted(installed))}]"
            )
        try:
            factory = point.load()
        except (ImportError, AttributeError) as error:
            raise VprError(f"the plugin {point.name} cannot be loaded ({error}); install it again") from error
        self._function, self._lock = factory(network), threading.Lock()  # It need not be thread-safe.
        version = getattr(self._function, "version", point.dist and point.dist.version)
        self.digest = f"{point.name} {version}"

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with self._lock:
            return np.stack([np.asarray(self._function(image)) for image in batch])


class OwnNetwork(NetworkSource):
    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        super().__init__(settings, mask)
        self._run = (OnnxNetwork if settings.features == "onnx" else Plugin)(self.network)
        self.batch = self._run.batch
        width, height = self.input_size((480, 640))
        probe = np.random.default_rng(0).integers(256, size=(1, height, width, 3), dtype=np.uint8)
        shape = self._outputs(probe).shape[1:]
        self.dimension, self.is_global = shape[0], len(shape) == 1

    @property
    def preferred_side(self) -> int | None:
        return 2 * max(self._run.size) if self._run.size else super().preferred_side

    @property
    def kind(self) -> dict[str, Any]:
        return {"network.name": f"the weights {self._run.digest}", "network.output": self.network.output}

    @property
    def identity(self) -> str:
        return f"{super().identity} {self._run.identity}"

    def input_size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return self._run.size or super().input_size(shape)

    def features(self, batch: np.ndarray, clear: np.ndarray) -> list[LocalFeatures]:
        outputs = self._outputs(batch)
        if outputs.shape[1] != self.dimension or (outputs.ndim == 2) != self.is_global:
            raise VprError(f"{self.network.name} changes its output's length; set encoder.network.size")
        if self.is_global:
            return [LocalFeatures(vector[None], np.full((1, 2), 0.5)) for vector in outputs]
        return [grid_features(cells.transpose(1, 2, 0), clear) for cells in outputs]

    def _outputs(self, batch: np.ndarray) -> np.ndarray:
        """Images x dimensions, or images x dimensions x rows x columns."""
        outputs = self._run(batch)
        if outputs.size and outputs.size == len(batch) * max(outputs.shape[1:], default=outputs.size):
            outputs = outputs.reshape(len(batch), -1)
        elif outputs.ndim == 5 and outputs.shape[1] == 1:
            outputs = outputs[:, 0]
        elif outputs.ndim == 3 or (outputs.ndim == 4 and outputs.shape[1] == 1):
            outputs = self._token_map(outputs.reshape(len(batch), *outputs.shape[-2:]), *batch.shape[1:3])
        is_usable = outputs.ndim in (2, 4) and outputs.shape[1] > 1 and outputs.dtype.kind in "fiu"
        if not (is_usable and np.isfinite(outputs).all()):
            raise VprError(
                f"{self.network.name} gives {outputs.dtype} of shape {outputs.shape[1:]} for an image; "
                "it must give finite numbers, as a vector, tokens x channels, or channels x rows x columns"
            )
        return outputs.astype(np.float32)

    def _token_map(self, tokens: np.ndarray, height: int, width: int) -> np.ndarray:
        """A transformer's patches, by rows, without the class and register tokens that lead them."""
        count = tokens.shape[1]
        # Patches are square. Usual sizes come first, since others can fit by chance.
        for patch in sorted(range(4, 65), key=lambda patch: patch not in (8, 14, 16, 32)):
            rows, columns = height // patch, width // patch
            if count - rows * columns in _LEADING_TOKENS and rows * columns > count // 2:
                return (
                    tokens[:, -rows * columns :].reshape(len(tokens), rows, columns, -1).transpose(0, 3, 1, 2)
                )
        raise VprError(
            f"{self.network.name} gives {count} tokens, which are no grid of patches on {width} x {height} "
            "pixels; export a vector or a feature map, or choose one with encoder.network.output"
        )
