"""DINOv2's patch features."""

from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.errors import VprError
from vpr.features.local import LocalFeatures
from vpr.features.networks.runtime import Runtime, torch
from vpr.features.networks.source import NetworkSource, grid_features, normalised
from vpr.features.networks.transformer import Transformer
from vpr.features.networks.weights import find_checkpoint

DEFAULT_NAME = "facebook/dinov2-small"
_DEFAULT_DIGEST = "ae1e99fcefd534ed"  # The error of int8 has been measured for these weights alone.


class Dinov2(NetworkSource):
    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        super().__init__(settings, mask)
        checkpoint = find_checkpoint(self.network.name or DEFAULT_NAME)
        family, depth = checkpoint.config.get("model_type"), checkpoint.config.get("num_hidden_layers", 0)
        if family not in ("dinov2", "dinov2_with_registers"):
            raise VprError(f"{checkpoint.name} is no DINOv2 network; choose one, such as {DEFAULT_NAME}")
        self._layers = sorted({layer + depth + 1 if layer < 0 else layer for layer in self.network.layers})
        if not 1 <= self._layers[0] <= self._layers[-1] <= depth:
            raise VprError(f"{checkpoint.name} has layers 1 to {depth}; change encoder.network.layers")
        self._digest = checkpoint.digest
        self._runtime = Runtime(self.network, bears_int8=self._digest == _DEFAULT_DIGEST)
        self._transformer = Transformer(checkpoint, self.taps(), self._runtime)
        self.stride, self.batch = self._transformer.patch, self._runtime.batch
        self.dimension = len(self.taps()) * self._transformer.width

    def taps(self) -> list[tuple[int, str]]:
        return [(layer, self.network.facet) for layer in self._layers]

    @property
    def kind(self) -> dict[str, Any]:
        return {
            "network.name": f"the weights {self._digest}",
            "network.layers": self._layers,
            "network.facet": self.network.facet,
        }

    def features(self, batch: np.ndarray, clear: np.ndarray) -> list[LocalFeatures]:
        with self._runtime.computing():
            tokens = self._transformer(
                torch.from_numpy(normalised(batch, self.network)).to(self._runtime.device)
            )
            # Each layer has length 1, so that they weigh alike.
            joined = torch.nn.functional.normalize(tokens, dim=-1).flatten(3).cpu().numpy()
        return [grid_features(cells, clear) for cells in joined]
