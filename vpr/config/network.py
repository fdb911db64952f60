"""The neural network behind a learned feature source, and NetVLAD's fine-tuning."""

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from vpr.config.section import Section, as_list, in_lower_case

Positive = Annotated[float, Field(gt=0)]
Pixels = Annotated[int, Field(ge=16, le=4096)]


class NetworkSettings(Section):
    name: str | None = Field(
        default=None,
        description="A Hugging Face name or folder (dinov2, mop), a file (onnx) or an entry point (plugin).",
    )
    layers: tuple[Annotated[int, Field(ge=-64, le=64)], ...] = Field(
        default=(-2, -1),
        min_length=1,
        max_length=8,
        description="dinov2: the layers whose features are joined; 1 is the first and -1 the last.",
    )
    facet: Literal["token", "query", "key", "value"] = Field(
        default="value", description="dinov2: a layer's output token, or an input of its attention."
    )
    device: str = Field(
        default="auto", pattern=r"^(auto|cpu|cuda(:\d{1,2})?)$", description="auto, cpu, cuda or cuda:N."
    )
    precision: Literal["auto", "float32", "bfloat16", "int8"] = Field(
        default="auto", description="dinov2, mop: auto is the lowest that suits the device and the network."
    )
    threads: int = Field(
        default=1, ge=0, le=256, description="CPU threads for one image; 0 leaves that to the library."
    )
    batch: int | None = Field(
        default=None, ge=1, le=256, description="Images computed at once offline; null is 1, or 16 on CUDA."
    )
    size: tuple[Pixels, Pixels] | None = Field(
        default=None,
        description="onnx: the input's width and height in pixels; null is the file's, else encoder.side.",
    )
    mean: tuple[float, float, float] = Field(
        default=(0.485, 0.456, 0.406), description="Taken off each input channel, which runs from 0 to 1."
    )
    std: tuple[Positive, Positive, Positive] = Field(
        default=(0.229, 0.224, 0.225), description="Then divides each input channel."
    )
    channels: Literal["rgb", "bgr"] = Field(default="rgb", description="onnx: the input's channel order.")
    output: str | None = Field(default=None, description="onnx: the output to use; null is the first.")

    _as_list = field_validator("layers", "size", "mean", "std", mode="before")(as_list)

    _in_lower_case = field_validator("facet", "device", "precision", "channels", mode="before")(in_lower_case)


class NetVladSettings(Section):
    epochs: int = Field(
        default=5,
        ge=0,
        le=1000,
        description="`vpr train`: passes of fine-tuning; 0 keeps the k-means start.",
    )
    learning_rate: float = Field(default=0.002, gt=0, le=1, description="Adam's step size.")
    margin: float = Field(
        default=0.1, gt=0, le=2, description="Squared distance by which a negative must trail the positive."
    )
    positive_radius: float = Field(
        default=10.0, gt=0, le=1e6, description="Metres within which an image may show the same place."
    )
    negative_radius: float = Field(
        default=25.0, gt=0, le=1e6, description="Metres beyond which an image shows another place."
    )

    @model_validator(mode="after")
    def _check_radii(self) -> "NetVladSettings":
        if self.negative_radius < self.positive_radius:
            raise ValueError("negative_radius must be at least positive_radius")
        return self
