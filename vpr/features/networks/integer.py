"""Linear layers in 8-bit integers, for CPUs with VNNI. Each token and each output has its own scale."""

from typing import Any, NamedTuple

import numpy as np

from vpr.features.jit import kernel
from vpr.features.networks.runtime import torch
from vpr.features.products import round_to_bytes

Tensor = Any


class Bytes(NamedTuple):
    values: np.ndarray  # int8, tokens x dimensions.
    scales: np.ndarray  # float32, for each token.


class IntegerLinear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        scales = weight.abs().amax(dim=1).clamp(min=1e-20) / 127
        self._weight = (weight / scales[:, None]).round().to(torch.int8).T.contiguous()
        self._outputs = scales.numpy(), bias.numpy()

    def __call__(self, tokens: Tensor | Bytes) -> Tensor:
        """For a matrix of tokens, in float32."""
        if not isinstance(tokens, Bytes):
            tokens = _to_bytes(tokens.float().numpy())
        products = self._products(tokens)
        _to_floats(products, tokens.scales, *self._outputs)
        return torch.from_numpy(products.view(np.float32))

    def gelu(self, tokens: Tensor) -> Bytes:
        """Activated, and ready for the next layer."""
        rounded = _to_bytes(tokens.numpy())
        return _gelu(self._products(rounded), rounded.scales, *self._outputs)

    def _products(self, tokens: Bytes) -> np.ndarray:
        return torch._int_mm(torch.from_numpy(tokens.values), self._weight).numpy()


@kernel
def _to_bytes(rows: np.ndarray) -> Bytes:
    out = Bytes(np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32))
    for i in range(len(rows)):
        out.scales[i] = round_to_bytes(rows[i], out.values[i])
    return out


@kernel
def _gelu(products: np.ndarray, of_row: np.ndarray, of_column: np.ndarray, bias: np.ndarray) -> Bytes:
    out = Bytes(np.empty(products.shape, np.int8), np.empty(len(products), np.float32))
    row = np.empty(len(bias), np.float32)
    for i in range(len(products)):
        own, scale = products[i], of_row[i]
        for j in range(len(row)):
            x = np.float32(own[j]) * scale * of_column[j] + bias[j]
            # The normal distribution's tail to within 0.00025 (Abramowitz and Stegun, 26.2.18).
            a = abs(x)
            p = np.float32(0.115194) + a * (np.float32(0.000344) + a * np.float32(0.019527))
            p = np.float32(1) + a * (np.float32(0.196854) + a * p)
            row[j] = np.float32(0.5) * (x + a - a / ((p * p) * (p * p)))
        out.scales[i] = round_to_bytes(row, out.values[i])
    return out


@kernel
def _to_floats(products: np.ndarray, of_row: np.ndarray, of_column: np.ndarray, bias: np.ndarray) -> None:
    """In place: the integers make way for the bits of floats."""
    for i in range(len(products)):
        row, scale = products[i], of_row[i]
        for j in range(len(row)):
            row[j] = np.float32(np.float32(row[j]) * scale * of_column[j] + bias[j]).view(np.int32)
