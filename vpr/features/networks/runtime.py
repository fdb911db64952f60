"""Where and how torch computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite.binding import get_host_cpu_features

from vpr.config.network import NetworkSettings
from vpr.errors import VprError, import_extra
from vpr.features.networks.source import CUDA_BATCH

torch: Any = import_extra("torch", "learned")


class Runtime:
    def __init__(self, network: NetworkSettings, bears_int8: bool = False) -> None:
        devices = torch.cuda.device_count()
        self.device = torch.device(network.device.replace("auto", "cuda" if devices else "cpu"))
        self.on_cuda = self.device.type == "cuda"
        if self.on_cuda and (self.device.index or 0) >= devices:
            raise VprError(f"torch finds {devices} CUDA devices; set encoder.network.device to auto or cpu")
        precision, has_vnni = network.precision, get_host_cpu_features().get("avx512vnni")
        self.in_bytes = precision == "int8" or (precision == "auto" and bears_int8)
        self.in_bytes &= bool(has_vnni and not self.on_cuda)  # Elsewhere torch's integer product is slow.
        halved = precision == "bfloat16" or (precision != "float32" and self._has_bfloat16())
        self.dtype = torch.bfloat16 if halved else torch.float32
        self.batch = network.batch or (CUDA_BATCH if self.on_cuda else 1)
        self._threads = network.threads

    def _has_bfloat16(self) -> bool:
        """Emulated, it would be several times slower than float32."""
        if self.on_cuda:
            return bool(torch.cuda.get_device_capability(self.device)[0] >= 8)
        return bool(get_host_cpu_features().get("avx512bf16"))

    @contextmanager
    def computing(self) -> Iterator[None]:
        if self._threads and torch.get_num_threads() != self._threads:  # Each thread has its own count.
            torch.set_num_threads(self._threads)
        with torch.inference_mode():
            yield
