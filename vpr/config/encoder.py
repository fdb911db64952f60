"""How an image becomes a vector."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from vpr.config.section import Section


class EncoderSettings(Section):
    model: str = Field(
        default="fast", description="A shipped model's name, or a file written by `vpr train`."
    )
    mask: str | None = Field(
        default=None, description="An image that is black where the robot sees its own body."
    )
    features: str = Field(default="dense", description="The local features: dense or sift, or a network's.")
    side: int = Field(
        default=320, ge=64, le=2048, description="The size that images are resized to, in pixels."
    )
    fit: Literal["area", "shrink"] = Field(
        default="area",
        description="area: as many pixels as a 4:3 image `side` wide. shrink: no side longer than `side`.",
    )
    bin_sizes: tuple[Annotated[int, Field(ge=2, le=32)], ...] = Field(
        default=(8,),
        min_length=1,
        max_length=8,
        description="Dense SIFT bin sizes in pixels, multiples of `step`.",
    )
    step: int = Field(default=4, ge=1, le=16, description="Pixels between dense descriptors.")
    min_contrast: float = Field(
        default=0.0003, ge=0, le=1, description="Dense descriptors with a smaller mean gradient are left out."
    )
    keypoints: int = Field(
        default=2000, ge=10, le=100_000, description="The most keypoints that `sift` keeps."
    )
    roots: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        default=(0.5,),
        min_length=1,
        max_length=8,
        description="Powers of SIFT: 0.5 is RootSIFT, 1 is SIFT. Each gets a vocabulary (Multiroot).",
    )
    local_dimensions: int = Field(
        default=32,
        ge=2,
        le=8192,
        description="Longer local descriptors are reduced to this many dimensions by PCA.",
    )
    local_row: bool = Field(
        default=True, description="A reduced local descriptor's last dimension is its image row."
    )
    aggregation: str = Field(
        default="vlad", description="vlad, bow, fisher, asmk, asmk*, triangulation, democratic or netvlad."
    )
    words: int = Field(default=512, ge=1, le=65_536, description="The size of the vocabulary.")
    vocabularies: int = Field(
        default=1, ge=1, le=8, description="Vocabularies for each root; their vectors are joined."
    )
    unit_residuals: bool = Field(
        default=False, description="VLAD: scale each residual to length 1 before summing."
    )
    lcs: bool = Field(
        default=False, description="VLAD: turn each word's residuals to their own principal axes."
    )
    normalise: Literal["intra", "l2", "none"] = Field(
        default="intra",
        description="intra: each word's block, then the whole. l2: the whole. none: rank by distance.",
    )
    power: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Signed power of each component before L2; null is 0.5 with SDE, else 1.",
    )
    tiles: bool = Field(
        default=False, description="MultiVLAD: also describe 2x2 and 3x3 tiles, 14 vectors in all."
    )
    sde: bool = Field(default=False, description="Append each word's spatial distribution entropy.")
    sde_joint: bool | None = Field(
        default=None,
        description="SDE: bin scale and orientation together with position; null is true for keypoints.",
    )
    sde_epsilon: float = Field(
        default=0.1, gt=0, le=4, description="SDE: an entropy E becomes exp(E) to this power."
    )
    whiten: int = Field(
        default=0,
        ge=0,
        le=8192,
        description="Dimensions after PCA whitening, which `vpr train` fits; 0 is off.",
    )
    quantise: int = Field(
        default=0,
        ge=0,
        le=1024,
        description="`vpr eval`: bytes of each database vector's product code; 0 is off.",
    )

    @property
    def vocabulary_roots(self) -> tuple[float, ...]:
        return self.roots * self.vocabularies

    @model_validator(mode="after")
    def _check_grid(self) -> "EncoderSettings":
        if any(size % self.step for size in self.bin_sizes):
            raise ValueError(
                f"each of bin_sizes {list(self.bin_sizes)} must be a multiple of step {self.step}"
            )
        return self
