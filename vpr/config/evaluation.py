"""How retrieval is scored."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from vpr.config.section import Section, as_list


class EvaluationSettings(Section):
    # Scores are comparable only where these agree.
    PROTOCOL: ClassVar = (
        "recall_at",
        "format",
        "radius",
        "tolerance",
        "ignore",
        "stride",
        "suppress_panoramas",
        "cities",
        "subtask",
    )

    recall_at: list[Annotated[int, Field(ge=1, le=1000)]] = Field(
        default=[1, 5, 10, 20], min_length=1, description="The values of N in Recall@N."
    )
    centre: bool = Field(default=True, description="Subtract the database's mean vector before searching.")
    adapt: bool = Field(default=False, description="Adapt VLAD's centres to the database's own descriptors.")
    rerank: int = Field(
        default=100,
        ge=0,
        le=10_000,
        description="Results of each query to re-rank by local features; 0 for none.",
    )
    format: str | None = Field(default=None, description="The data set's format; null recognises it.")
    radius: float | None = Field(
        default=None,
        ge=0,
        le=1e7,
        description="Metres within which a match is right; null is the split's own, or 25.",
    )
    tolerance: int = Field(
        default=2, ge=0, le=10**6, description="Traverses: frames within which a match is right."
    )
    ignore: int = Field(
        default=0,
        ge=0,
        le=1000,
        description="Traverses: wrong matches within this many frames are passed over.",
    )
    stride: int = Field(
        default=1, ge=1, le=10**6, description="Traverses: database frames from a query to the next."
    )
    suppress_panoramas: bool = Field(
        default=True, description="Tokyo 24/7: keep only each panorama's best view."
    )
    cities: list[str] = Field(default=["cph", "sf"], min_length=1, description="MSLS: the cities to score.")
    subtask: Literal["all", "s2w", "w2s", "o2n", "n2o", "d2n", "n2d"] = Field(
        default="all", description="MSLS: all, s2w, w2s, o2n, n2o, d2n or n2d."
    )
    threads: int | None = Field(
        default=None, ge=1, le=1024, description="Local threads; null is one for each core."
    )
    scheduler: str | None = Field(
        default=None, description="Address of a Dask scheduler; null works locally."
    )
    cache_gigabytes: float = Field(
        default=10.0,
        ge=0,
        le=1e5,
        description="Most that the descriptor cache holds, in GB; 0 leaves it unused.",
    )

    _as_list = field_validator("recall_at", "cities", mode="before")(as_list)

    @field_validator("recall_at", "cities")
    @classmethod
    def _in_order(cls, values: list) -> list:
        return sorted(set(values))
