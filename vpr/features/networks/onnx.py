"""Running a user's ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np

from vpr.config.network import NetworkSettings
from vpr.errors import VprError, import_extra
from vpr.features.networks.source import CUDA_BATCH, normalised
from vpr.features.networks.weights import digest

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_CUDA = "CUDAExecutionProvider"


class OnnxNetwork:
    """From uint8 BGR images of one size to an output for each."""

    def __init__(self, network: NetworkSettings) -> None:
        self._network, self._path = network, Path(network.name or "").expanduser()
        if not self._path.is_file():
            raise VprError(f"set encoder.network.name to an ONNX file; {network.name!r} is not a file")
        self._session = _open(self._path, network)
        self._input, *others = self._session.get_inputs()
        shape = [side if isinstance(side, int) and side > 0 else None for side in self._input.shape]
        if others or len(shape) != 4 or self._input.type not in _TYPES or shape[0] not in (1, None):
            raise VprError(
                f"{self._path} must take one input, a float image of shape 1 x 3 x H x W; export it so"
            )
        self._channels_last = shape[3] == 3
        height, width = shape[1:3] if self._channels_last else shape[2:]
        self.size = network.size or ((width, height) if width and height else None)
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = network.output or outputs[0]
        if self._output not in outputs:
            raise VprError(f"{self._path} has no output {self._output!r}; choose from {', '.join(outputs)}")
        on_cuda = _CUDA in self._session.get_providers()
        self.batch = shape[0] or network.batch or (CUDA_BATCH if on_cuda else 1)
        beside = sorted(f for f in self._path.parent.iterdir() if f.name[:-5] == self._path.name)  # NAME.data
        self.digest = digest([self._path, *beside])
        self.identity = f"{self.size} {self._output} {network.channels}"

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        pixels = normalised(batch, self._network, self._network.channels).astype(_TYPES[self._input.type])
        pixels = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1)) if self._channels_last else pixels
        try:
            return np.asarray(self._session.run([self._output], {self._input.name: pixels})[0])
        except Exception as error:  # onnxruntime's errors share no base.
            raise VprError(
                f"{self._path} fails on an image of {batch.shape[2]} x {batch.shape[1]} ({_brief(error)}); "
                "set encoder.network.size to a size that it takes"
            ) from error


def _open(path: Path, network: NetworkSettings) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    providers: list[Any] = ["CPUExecutionProvider"]
    if network.device != "cpu" and _CUDA in runtime.get_available_providers():
        providers.insert(0, (_CUDA, {"device_id": network.device.partition(":")[2] or "0"}))
    elif network.device.startswith("cuda"):
        raise VprError(
            "onnxruntime has no CUDA; install onnxruntime-gpu, or set encoder.network.device to cpu"
        )
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = network.threads, 4
    try:
        return runtime.InferenceSession(str(path), options, providers)
    except Exception as error:
        raise VprError(f"onnxruntime cannot load {path} ({_brief(error)}); export it again") from error


def _brief(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())[:200]
