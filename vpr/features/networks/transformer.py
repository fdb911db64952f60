"""DINOv2's forward pass, for inference alone: scales folded into the weights, and no layer too many."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from vpr.errors import VprError, import_extra
from vpr.features.networks.integer import IntegerLinear
from vpr.features.networks.runtime import Runtime, torch
from vpr.features.networks.weights import Checkpoint

Tensor = Any
Linear = tuple[Tensor, Tensor]  # Weight and bias.
F = torch.nn.functional
_FACETS = ("query", "key", "value")
_FLOAT_LAYERS = 2  # In int8, these first ones would cause two thirds of the error.
_SMALL_ATTENTION = 1024  # Up to this many tokens, plain bfloat16 products beat the CPU's fused attention.


class FloatLinear:
    def __init__(self, weight: Tensor, bias: Tensor, dtype: Any) -> None:
        self._weight, self._bias = weight.to(dtype), bias.to(dtype)

    def __call__(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens.to(self._weight.dtype), self._weight, self._bias)

    def gelu(self, tokens: Tensor) -> Tensor:
        return F.gelu(self(tokens))


class Layer(NamedTuple):
    facets: FloatLinear | IntegerLinear
    mixed: FloatLinear | IntegerLinear
    up: FloatLinear | IntegerLinear
    down: FloatLinear | IntegerLinear


class Transformer:
    """Each of `taps` is a layer, counted from 1, and the facet to take from it."""

    def __init__(self, checkpoint: Checkpoint, taps: Sequence[tuple[int, str]], runtime: Runtime) -> None:
        self._taps, self._runtime = taps, runtime
        self._positions = lru_cache(maxsize=16)(self._find_positions)
        safetensors = import_extra("safetensors", "learned")
        try:
            with safetensors.safe_open(checkpoint.weights, "pt") as file:
                self._load(file, checkpoint.config)
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise VprError(
                f"{checkpoint.weights} is damaged, or does not fit its config.json; download it again"
            ) from error

    def _load(self, file: Any, config: dict[str, Any]) -> None:
        names = {name.removeprefix(config["model_type"] + "."): name for name in file.keys()}  # noqa: SIM118
        self._heads, self._epsilon = config["num_attention_heads"], config.get("layer_norm_eps", 1e-6)
        self._gated, self._depth = config.get("use_swiglu_ffn", False), config["num_hidden_layers"]
        self._antialias = config["model_type"] == "dinov2_with_registers"

        def get(name: str) -> Tensor:
            return file.get_tensor(names[name]).to(self._runtime.device, torch.float32)

        def linear(name: str) -> Linear:
            weight = get(f"{name}.weight").flatten(1)
            return weight, get(f"{name}.bias") if f"{name}.bias" in names else weight.new_zeros(len(weight))

        def after_norm(norm: str, *parts: str) -> Linear:
            weight, bias = map(torch.cat, zip(*map(linear, parts), strict=True))
            return weight * get(f"{norm}.weight"), bias + weight @ get(f"{norm}.bias")

        def before_scale(part: str, scale: str) -> Linear:
            (weight, bias), factors = linear(part), get(f"{scale}.lambda1")
            return weight * factors[:, None], bias * factors

        up, down = ("weights_in", "weights_out") if self._gated else ("fc1", "fc2")
        self._layers = []
        for number in range(max(self._taps)[0]):
            at, in_bytes = f"encoder.layer.{number}", self._runtime.in_bytes and number >= _FLOAT_LAYERS
            parts = (
                after_norm(f"{at}.norm1", *(f"{at}.attention.attention.{facet}" for facet in _FACETS)),
                before_scale(f"{at}.attention.output.dense", f"{at}.layer_scale1"),
                after_norm(f"{at}.norm2", f"{at}.mlp.{up}"),
                before_scale(f"{at}.mlp.{down}", f"{at}.layer_scale2"),
            )
            lowered = IntegerLinear if in_bytes else partial(FloatLinear, dtype=self._runtime.dtype)
            self._layers.append(Layer(*(lowered(*part) for part in parts)))
        weight, bias = linear("embeddings.patch_embeddings.projection")
        self._embedding = FloatLinear(weight, bias, self._runtime.dtype)
        self.width, self.patch = len(weight), math.isqrt(weight.shape[1] // 3)
        self._last_norm = get("layernorm.weight"), get("layernorm.bias")
        positions = get("embeddings.position_embeddings")
        self._trained_positions = positions[0, 1:].T.unflatten(1, [math.isqrt(positions.shape[1] - 1)] * 2)
        registers = [get(name) for name in ["embeddings.register_tokens"] if name in names]
        self._leading = torch.cat([get("embeddings.cls_token") + positions[:, :1], *registers], dim=1)

    def _find_positions(self, rows: int, columns: int) -> Tensor:
        grid = F.interpolate(
            self._trained_positions[None], (rows, columns), mode="bicubic", antialias=self._antialias
        )
        return grid.flatten(2).mT.contiguous()

    def __call__(self, pixels: Tensor) -> Tensor:
        """From images x 3 x height x width to images x rows x columns x taps x width, in float32."""
        count, rows, columns = len(pixels), pixels.shape[2] // self.patch, pixels.shape[3] // self.patch
        patches = pixels.reshape(count, 3, rows, self.patch, columns, self.patch).permute(0, 2, 4, 1, 3, 5)
        # The running sum stays in float32: bfloat16 would round away the small layers' share.
        tokens = self._embedding(patches.reshape(count, rows * columns, -1)) + self._positions(rows, columns)
        tokens = torch.cat([self._leading.expand(count, -1, -1), tokens], dim=1).flatten(0, 1)
        found = {}
        for number, layer in enumerate(self._layers, 1):
            facets = layer.facets(self._normalised(tokens))
            for facet, part in zip(_FACETS, facets.chunk(3, dim=1), strict=True):
                if (number, facet) in self._taps:
                    found[number, facet] = part.float()
            if len(found) == len(self._taps):
                break
            tokens += layer.mixed(self._attend(facets.to(self._runtime.dtype), count))
            tokens += layer.down(self._hidden(layer, self._normalised(tokens)))
            if (number, "token") in self._taps:
                is_last = number == self._depth
                found[number, "token"] = (
                    self._normalised(tokens, *self._last_norm) if is_last else tokens.clone()
                )
        taken = torch.stack([found[tap] for tap in self._taps], dim=1).unflatten(0, (count, -1))
        return taken[:, -rows * columns :].unflatten(1, (rows, columns))

    def _normalised(self, tokens: Tensor, *affine: Tensor) -> Tensor:
        return F.layer_norm(tokens, [self.width], *affine, eps=self._epsilon)

    def _attend(self, facets: Tensor, count: int) -> Tensor:
        query, key, value = facets.view(count, -1, 3, self._heads, self.width // self._heads).permute(
            2, 0, 3, 1, 4
        )
        if self._runtime.on_cuda or facets.dtype == torch.float32 or query.shape[2] > _SMALL_ATTENTION:
            mixed = F.scaled_dot_product_attention(query, key, value)
        else:
            mixed = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
        return mixed.transpose(1, 2).reshape(-1, self.width)

    def _hidden(self, layer: Layer, tokens: Tensor) -> Any:
        if not self._gated:
            return layer.up.gelu(tokens)
        gate, value = layer.up(tokens).chunk(2, dim=1)
        return F.silu(gate) * value
