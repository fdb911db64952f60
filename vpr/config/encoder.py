"""How an image becomes a vector."""

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from vpr.config.network import NetVladSettings, NetworkSettings
from vpr.config.section import Section, as_list, in_lower_case


class EncoderSettings(Section):
    model: str = Field(
        default="fast", description="A shipped model's name, or a file written by `vpr train`."
    )
    mask: str | None = Field(
        default=None, description="An image that is black where the robot sees its own body."
    )
    features: str = Field(
        default="dense", description="The local features: dense, sift, dinov2, mop, onnx or plugin."
    )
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
    landmark_dimensions: int = Field(
        default=32,
        ge=32,
        le=256,
        multiple_of=32,
        description="Bytes of each landmark that re-ranking compares, if the model's PCA has as many.",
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
        description="Signed power before L2; null is 0.5 for dense intra VLAD and with SDE, else 1.",
    )
    asmk_alpha: float = Field(default=3, gt=0, le=16, description="ASMK: the power of each word's cosine.")
    asmk_tau: float = Field(default=0, ge=-1, lt=1, description="ASMK: only a greater cosine counts.")
    tiles: bool = Field(
        default=False, description="MultiVLAD: also describe 2x2 and 3x3 tiles, 14 vectors in all."
    )
    sde: bool = Field(default=False, description="Append each word's spatial distribution entropy.")
    sde_joint: bool | None = Field(
        default=None,
        description="SDE: bin scale and orientation together with position; null is true for keypoints.",
    )
    sde_epsilon: float = Field(
        default=0.2, gt=0, le=4, description="SDE: an entropy E becomes exp(E) to this power."
    )
    whiten: int = Field(
        default=0,
        ge=0,
        le=8192,
        description="Dimensions after PCA whitening, which `vpr train` fits; 0 is off.",
    )
    rotate: bool = Field(
        default=False,
        description="With `whiten`: do not scale the principal axes, and take `power` after them.",
    )
    quantise: int = Field(
        default=0,
        ge=0,
        le=1024,
        description="`vpr eval`: bytes of each database vector's product code; 0 is off.",
    )
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    netvlad: NetVladSettings = Field(default_factory=NetVladSettings)

    @property
    def vocabulary_roots(self) -> tuple[float, ...]:
        return self.roots * self.vocabularies

    @property
    def signed_power(self) -> float:
        dense_vlad = (self.features, self.aggregation, self.normalise) == ("dense", "vlad", "intra")
        return float(self.power or (0.5 if self.sde or dense_vlad else 1))

    def unreduced(self) -> "EncoderSettings":
        """The settings of the vectors that whitening and quantisation are fitted to."""
        later_power = {"power": 1.0} if self.rotate else {}
        return self.model_copy(update={"whiten": 0, "rotate": False, "quantise": 0} | later_power)

    _as_list = field_validator("bin_sizes", "roots", mode="before")(as_list)

    _in_lower_case = field_validator("features", "aggregation", "normalise", mode="before")(in_lower_case)

    @model_validator(mode="after")
    def _check_stages(self) -> "EncoderSettings":
        kind, joined = self.aggregation, len(self.vocabulary_roots)
        selective, anchored = kind in ("asmk", "asmk*"), kind in ("triangulation", "democratic")
        size = self.words * min(self.local_dimensions, 128 if self.features in ("dense", "sift") else 8192)
        conflicts = {
            "normalise: none takes neither sde nor power": self.normalise == "none"
            and (self.sde or self.signed_power != 1),
            "netvlad learns one vocabulary; give one root, and vocabularies: 1": kind == "netvlad"
            and joined > 1,
            "rotate needs whiten, the number of axes to keep": self.rotate and not self.whiten,
            f"{kind} has no residuals; turn off unit_residuals and lcs": (self.unit_residuals or self.lcs)
            and (anchored or kind in ("bow", "fisher", "netvlad")),
            f"{kind} compares the words of one vocabulary; it takes no whiten, quantise or other normalise": (
                selective and (self.whiten or self.quantise or joined > 1 or self.normalise != "intra")
            ),
            f"{kind} needs 2 words or more, and words x local_dimensions up to 16384; 64 x 128 is usual": (
                anchored and not (self.words > 1 and size <= 1 << 14)
            ),
            "an image's sums would pass 256 MB; lower words or local_dimensions": (
                size * joined * (16 if self.tiles else 1) > 1 << 26
            ),
        }
        for message in (message for message, holds in conflicts.items() if holds):
            raise ValueError(message)
        return self

    @model_validator(mode="after")
    def _check_grid(self) -> "EncoderSettings":
        if any(size % self.step for size in self.bin_sizes):
            raise ValueError(
                f"each of bin_sizes {list(self.bin_sizes)} must be a multiple of step {self.step}"
            )
        return self
