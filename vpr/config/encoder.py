"""How an image becomes a vector."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from vpr.config.section import Section


class EncoderSettings(Section):
    model: str = Field("fast", description="A shipped model's name, or a file written by `vpr train`.")
    mask: str | None = Field(None, description="An image that is black where the robot sees its own body.")
    side: int = Field(320, ge=64, le=2048, description="The size that images are resized to, in pixels.")
    fit: Literal["area", "shrink"] = Field(
        "area",
        description="area: as many pixels as a 4:3 image `side` wide. shrink: no side longer than `side`.",
    )
    bin_sizes: tuple[Annotated[int, Field(ge=2, le=32)], ...] = Field(
        (8,), min_length=1, max_length=8, description="Dense SIFT bin sizes in pixels, multiples of `step`."
    )
    step: int = Field(4, ge=1, le=16, description="Pixels between dense descriptors.")
    min_contrast: float = Field(
        0.0003, ge=0, le=1, description="Dense descriptors with a smaller mean gradient are left out."
    )
    local_dimensions: Literal[32, 64, 96, 128] = Field(
        32, description="Below 128, local descriptors are reduced by PCA and carry their image row."
    )
    words: int = Field(512, ge=1, le=4096, description="The size of the vocabulary.")
    whiten: int = Field(
        0, ge=0, le=8192, description="Dimensions after PCA whitening, which `vpr train` fits; 0 is off."
    )

    @model_validator(mode="after")
    def _check_grid(self) -> "EncoderSettings":
        if any(size % self.step for size in self.bin_sizes):
            raise ValueError(
                f"each of bin_sizes {list(self.bin_sizes)} must be a multiple of step {self.step}"
            )
        return self
