"""Multi-scale orderless pooling (MOP-CNN): a convolutional network's view of patches of three sizes."""

from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.errors import VprError, import_extra
from vpr.features.local import LocalFeatures
from vpr.features.networks.runtime import Runtime, torch
from vpr.features.networks.source import NetworkSource, grid_features, normalised, scaled
from vpr.features.networks.weights import Checkpoint, find_checkpoint

DEFAULT_NAME = "microsoft/resnet-50"
_FAMILIES = ("resnet", "regnet", "convnext", "convnextv2")
_SCALES = (1, 2, 4)
_PATCH = 4  # In cells of the network's last feature map.


class MultiScalePatches(NetworkSource):
    """Patches overlap, so each scale is convolved once, and a patch is the mean of its cells."""

    stride = 32

    def __init__(self, settings: EncoderSettings, mask: np.ndarray | None) -> None:
        super().__init__(settings, mask)
        self._runtime = Runtime(self.network)
        checkpoint = find_checkpoint(self.network.name or DEFAULT_NAME)
        self._cnn = _load(checkpoint).to(self._runtime.device, memory_format=torch.channels_last)
        self._cnn.to(self._runtime.dtype)
        self._digest, self.batch = checkpoint.digest, self._runtime.batch
        self.dimension = self._cnn.config.hidden_sizes[-1]

    @property
    def kind(self) -> dict[str, Any]:
        return {"network.name": f"the weights {self._digest}"}

    def features(self, batch: np.ndarray, clear: np.ndarray) -> list[LocalFeatures]:
        levels = []
        for scale in _SCALES:
            height, width = (max(self.stride, side // scale) for side in batch.shape[1:3])
            patches, reach = self._patches(np.stack([scaled(image, (width, height)) for image in batch]))
            levels.append([grid_features(cells, clear, reach) for cells in patches])
        return [
            LocalFeatures(
                np.concatenate([level.descriptors for level in own]),
                np.concatenate([level.positions for level in own]),
                np.repeat(_SCALES, [len(level.positions) for level in own]),
                grid=own[0].grid,
            )
            for own in zip(*levels, strict=True)
        ]

    def _patches(self, batch: np.ndarray) -> tuple[np.ndarray, int]:
        with self._runtime.computing():
            pixels = torch.from_numpy(normalised(batch, self.network)).to(self._runtime.device)
            cells = self._cnn(pixels.to(self._runtime.dtype, memory_format=torch.channels_last))[0].float()
            reach = min(_PATCH, *cells.shape[2:])
            return torch.nn.functional.avg_pool2d(cells, reach, 1).permute(0, 2, 3, 1).cpu().numpy(), reach


def _load(checkpoint: Checkpoint) -> Any:
    if checkpoint.config.get("model_type") not in _FAMILIES:
        raise VprError(
            f"{checkpoint.name} is none of {', '.join(_FAMILIES)}; choose one, such as {DEFAULT_NAME}"
        )
    transformers, safetensors = (
        import_extra("transformers", "learned"),
        import_extra("safetensors.torch", "learned"),
    )
    try:
        # Built from the library's own class and filled by hand, so that nothing in the folder is ever run.
        cnn = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**checkpoint.config))
        stored = safetensors.load_file(checkpoint.weights)
        weights = {name.removeprefix(cnn.base_model_prefix + "."): value for name, value in stored.items()}
        cnn.load_state_dict({name: weights[name] for name in cnn.state_dict()})
    except Exception as error:  # Neither library documents its errors.
        raise VprError(
            f"{checkpoint.weights} is damaged, or does not fit its config.json; download it again"
        ) from error
    return cnn.eval()
